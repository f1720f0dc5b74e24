unit_tests_SOURCES += \
	tests/base/containers.c \
	tests/base/ranges.c \
	tests/base/speed.c \
	tests/base/text.c \
	tests/base/units.c
