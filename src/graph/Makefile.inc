libheapscope_a_SOURCES += \
	src/graph/dominators.c \
	src/graph/draft.c \
	src/graph/expand.c \
	src/graph/graph.c \
	src/graph/index.c \
	src/graph/referrers.c \
	src/graph/roots.c
