libheapscope_a_SOURCES += \
	src/analysis/layers/activations.c \
	src/analysis/layers/attributes.c \
	src/analysis/layers/backward.c \
	src/analysis/layers/charges.c \
	src/analysis/layers/folds.c \
	src/analysis/layers/layers.c \
	src/analysis/layers/model_state.c \
	src/analysis/layers/modules.c \
	src/analysis/layers/names.c \
	src/analysis/layers/operations.c \
	src/analysis/layers/peak.c \
	src/analysis/layers/phase.c \
	src/analysis/layers/placement.c \
	src/analysis/layers/rows.c \
	src/analysis/layers/saved.c \
	src/analysis/layers/summaries.c
