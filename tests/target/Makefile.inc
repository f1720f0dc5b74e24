unit_tests_SOURCES += \
	tests/target/test_proc.c \
	tests/target/test_rtti.c
unit_tests_SOURCES += tests/target/test_memory_limit.c
unit_tests_SOURCES += tests/target/test_memory.c tests/target/test_scan.c
