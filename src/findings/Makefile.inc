libheapscope_a_SOURCES += \
	src/findings/advice.c \
	src/findings/advice_table.c \
	src/findings/climb.c \
	src/findings/conclusion.c \
	src/findings/findings.c \
	src/findings/graphs.c \
	src/findings/growth.c \
	src/findings/native.c \
	src/findings/per_call.c \
	src/findings/references.c \
	src/findings/resident.c \
	src/findings/resources.c \
	src/findings/savings.c \
	src/findings/rules.c
