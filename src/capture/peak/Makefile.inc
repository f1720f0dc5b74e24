libheapscope_a_SOURCES += \
	src/capture/peak/gauge.c \
	src/capture/peak/peak.c \
	src/capture/peak/watch.c
