libheapscope_a_SOURCES += \
	src/native/allocator.c \
	src/native/allocator.h \
	src/native/anonymous.c \
	src/native/anonymous.h \
	src/native/malloc.c \
	src/native/malloc.h \
	src/native/malloc_arena.c \
	src/native/malloc_arena.h \
	src/native/malloc_cache.c \
	src/native/numpy.c \
	src/native/numpy.h \
	src/native/pymalloc.c \
	src/native/pymalloc.h
