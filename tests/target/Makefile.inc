unit_tests_SOURCES += \
	tests/target/test_rtti.c
