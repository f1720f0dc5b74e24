libheapscope_a_SOURCES += \
	src/base/alloc.c \
	src/base/arena.c \
	src/base/error.c \
	src/base/file.c \
	src/base/map.c \
	src/base/parallel.c \
	src/base/ranges.c \
	src/base/similar.c \
	src/base/text.c \
	src/base/units.c \
	src/base/vec.c \
	src/base/warnings.c
