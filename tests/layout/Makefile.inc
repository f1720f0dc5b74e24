unit_tests_SOURCES += \
	tests/layout/distil.c \
	tests/layout/format.c \
	tests/layout/store.c
