libheapscope_a_SOURCES += \
	src/analysis/gpu/blocks.c \
	src/analysis/gpu/failure.c \
	src/analysis/gpu/frames.c \
	src/analysis/gpu/gpu.c \
	src/analysis/gpu/gpu_memory.c \
	src/analysis/gpu/history.c \
	src/analysis/gpu/message.c
