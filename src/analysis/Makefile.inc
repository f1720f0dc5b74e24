libheapscope_a_SOURCES += \
	src/analysis/analyse.h \
	src/analysis/heap.h \
	src/analysis/report.c \
	src/analysis/report.h
