libheapscope_a_SOURCES += \
	src/base/alloc.c \
	src/base/alloc.h \
	src/base/arena.c \
	src/base/arena.h \
	src/base/common.h \
	src/base/error.c \
	src/base/error.h \
	src/base/file.c \
	src/base/file.h \
	src/base/hash.h \
	src/base/map.c \
	src/base/map.h \
	src/base/parallel.c \
	src/base/parallel.h \
	src/base/progress.h \
	src/base/ranges.c \
	src/base/ranges.h \
	src/base/similar.c \
	src/base/similar.h \
	src/base/text.c \
	src/base/text.h \
	src/base/units.c \
	src/base/units.h \
	src/base/vec.c \
	src/base/vec.h \
	src/base/warnings.c \
	src/base/warnings.h
