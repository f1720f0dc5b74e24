libheapscope_a_SOURCES += \
	src/torch/aliases.c \
	src/torch/check.c \
	src/torch/classes.c \
	src/torch/describe.c \
	src/torch/fields.c \
	src/torch/guess.c \
	src/torch/heap_scan.c \
	src/torch/nodes.c \
	src/torch/objects.c \
	src/torch/payloads.c \
	src/torch/refmap.c \
	src/torch/storages.c \
	src/torch/torch.c \
	src/torch/visit.c \
	src/torch/walk.c
