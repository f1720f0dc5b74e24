libheapscope_a_SOURCES += \
	src/python/adopt.c \
	src/python/bytecode.c \
	src/python/classes.c \
	src/python/code.c \
	src/python/dict.c \
	src/python/fields.c \
	src/python/frame.c \
	src/python/header.c \
	src/python/interpreter.c \
	src/python/items.c \
	src/python/known.c \
	src/python/objects/definitions.c \
	src/python/objects/frames.c \
	src/python/objects/instances.c \
	src/python/objects/mappings.c \
	src/python/objects/sequences.c \
	src/python/open.c \
	src/python/places.c \
	src/python/records.c \
	src/python/roots.c \
	src/python/sampler.c \
	src/python/threads.c \
	src/python/types.c \
	src/python/values.c \
	src/python/walk.c
