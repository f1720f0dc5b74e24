unit_tests_SOURCES += tests/allocator/test_glibc.c
