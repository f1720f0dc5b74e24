libheapscope_a_SOURCES += \
	src/findings/gpu/kept.c \
	src/findings/gpu/pinned.c \
	src/findings/gpu/shortage.c \
	src/findings/gpu/step.c \
	src/findings/gpu/verdict.c \
	src/findings/gpu/waste.c
