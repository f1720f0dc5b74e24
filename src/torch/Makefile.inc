libheapscope_a_SOURCES += \
	src/torch/aliases.c \
	src/torch/census.c \
	src/torch/check.c \
	src/torch/classes.c \
	src/torch/expand.c \
	src/torch/facts.c \
	src/torch/fields.c \
	src/torch/fields.h \
	src/torch/guess.c \
	src/torch/objects.c \
	src/torch/payloads.c \
	src/torch/payloads.h \
	src/torch/plan.c \
	src/torch/plan.h \
	src/torch/state.h \
	src/torch/storages.c \
	src/torch/torch.c \
	src/torch/torch.h \
	src/torch/walk.c \
	src/torch/wrappers.c
