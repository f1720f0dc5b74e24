libheapscope_a_SOURCES += \
	src/allocator/allocator.c \
	src/allocator/allocator.h \
	src/allocator/anonymous.c \
	src/allocator/anonymous.h \
	src/allocator/blocks.c \
	src/allocator/blocks.h \
	src/allocator/detect.c \
	src/allocator/glibc/arenas.c \
	src/allocator/glibc/arenas.h \
	src/allocator/glibc/caches.c \
	src/allocator/glibc/glibc.c \
	src/allocator/glibc/glibc.h \
	src/allocator/glibc/heap.c \
	src/allocator/glibc/heap.h \
	src/allocator/pymalloc.c \
	src/allocator/pymalloc.h
