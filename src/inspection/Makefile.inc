libheapscope_a_SOURCES += \
	src/inspection/inspection.h \
	src/inspection/inspector.c \
	src/inspection/reports.c
