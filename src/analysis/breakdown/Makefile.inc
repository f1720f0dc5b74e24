libheapscope_a_SOURCES += \
	src/analysis/breakdown/blocks.c \
	src/analysis/breakdown/breakdown.c \
	src/analysis/breakdown/holes.c \
	src/analysis/breakdown/mappings.c \
	src/analysis/breakdown/objects.c \
	src/analysis/breakdown/unclaimed.c \
	src/analysis/breakdown/worker_copies.c
