libheapscope_a_SOURCES += \
	src/allocator/anonymous.c \
	src/allocator/blocks.c \
	src/allocator/detect.c \
	src/allocator/glibc/arenas.c \
	src/allocator/glibc/caches.c \
	src/allocator/glibc/glibc.c \
	src/allocator/glibc/usage.c \
	src/allocator/glibc/heap.c \
	src/allocator/starts.c \
	src/allocator/pymalloc.c \
	src/allocator/queries.c \
	src/allocator/spans/jemalloc.c \
	src/allocator/spans/mimalloc_2.c \
	src/allocator/spans/mimalloc_3.c \
	src/allocator/spans/search.c \
	src/allocator/spans/span.c \
	src/allocator/spans/tcmalloc.c \
	src/allocator/walk.c
