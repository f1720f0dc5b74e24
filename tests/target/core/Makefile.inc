unit_tests_SOURCES += \
	tests/target/core/sample_core.c \
	tests/target/core/sample_core.h \
	tests/target/core/test_dump_format.c \
	tests/target/core/test_reader.c
