libheapscope_a_SOURCES += \
	src/capture/discover.c \
	src/capture/discover.h \
	src/capture/dump.h \
	src/capture/snapshot.h
