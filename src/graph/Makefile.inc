libheapscope_a_SOURCES += \
	src/graph/dominators.c \
	src/graph/dominators.h \
	src/graph/edge.h \
	src/graph/graph.c \
	src/graph/graph.h \
	src/graph/index.c \
	src/graph/index.h \
	src/graph/referrers.c \
	src/graph/referrers.h \
	src/graph/roots.c \
	src/graph/roots.h
