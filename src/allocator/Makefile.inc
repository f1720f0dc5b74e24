libheapscope_a_SOURCES += \
	src/allocator/allocator.c \
	src/allocator/anonymous.c \
	src/allocator/blocks.c \
	src/allocator/detect.c \
	src/allocator/glibc/arenas.c \
	src/allocator/glibc/caches.c \
	src/allocator/glibc/glibc.c \
	src/allocator/glibc/heap.c \
	src/allocator/pymalloc.c
