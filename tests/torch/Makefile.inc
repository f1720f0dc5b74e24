check_PROGRAMS += read-in-parallel
read_in_parallel_SOURCES = tests/torch/read_in_parallel.c
read_in_parallel_LDADD = $(ENGINE_LIBS)
