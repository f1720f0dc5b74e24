unit_tests_SOURCES += \
	tests/report/sample.c \
	tests/report/sample.h \
	tests/report/test_render.c
