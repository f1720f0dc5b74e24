unit_tests_SOURCES += tests/native/blocks.c
