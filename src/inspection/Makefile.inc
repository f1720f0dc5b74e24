libheapscope_a_SOURCES += \
	src/inspection/inspector.c \
	src/inspection/reports.c
