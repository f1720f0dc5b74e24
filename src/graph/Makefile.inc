libheapscope_a_SOURCES += \
	src/graph/edge.h \
	src/graph/graph.c \
	src/graph/graph.h \
	src/graph/index.h
