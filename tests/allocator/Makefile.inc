unit_tests_SOURCES += tests/allocator/test_glibc.c

check_PROGRAMS += print-blocks
print_blocks_SOURCES = tests/allocator/print_blocks.c
print_blocks_LDADD = $(ENGINE_LIBS)
