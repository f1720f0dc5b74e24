unit_tests_SOURCES += tests/native/test_malloc.c
