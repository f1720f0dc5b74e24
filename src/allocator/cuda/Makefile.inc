libheapscope_a_SOURCES += \
	src/allocator/cuda/containers.c \
	src/allocator/cuda/counters.c \
	src/allocator/cuda/cuda.c \
	src/allocator/cuda/history.c \
	src/allocator/cuda/pinned.c \
	src/allocator/cuda/pools.c \
	src/allocator/cuda/segments.c \
	src/allocator/cuda/statics.c
