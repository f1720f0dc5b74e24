unit_tests_SOURCES += \
	tests/findings/climb.c \
	tests/findings/conclusion.c \
	tests/findings/gpu/rules.c \
	tests/findings/graphs.c \
	tests/findings/growth.c \
	tests/findings/made_up.c \
	tests/findings/native.c \
	tests/findings/references.c \
	tests/findings/resident.c
