unit_tests_SOURCES += tests/allocator/test_glibc.c

check_PROGRAMS += print-blocks
print_blocks_SOURCES = tests/allocator/print_blocks.c
print_blocks_LDADD = $(ENGINE_LIBS)

check_PROGRAMS += cuda-driver
cuda_driver_SOURCES = tests/allocator/cuda/driver.c
cuda_driver_LDADD = $(ENGINE_LIBS)
