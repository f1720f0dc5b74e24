# Unit tests: one program, to which each test file adds its own cases with HS_TEST (support/unit.h).
unit_tests_SOURCES = tests/support/unit.c tests/support/unit.h
unit_tests_LDADD = $(ENGINE_LIBS) $(CHECK_LIBS)
if HAVE_CHECK
check_PROGRAMS += unit-tests
TESTS += unit-tests
endif

include tests/base/Makefile.inc
include tests/target/Makefile.inc
include tests/target/core/Makefile.inc
include tests/layout/Makefile.inc
include tests/allocator/Makefile.inc
include tests/graph/Makefile.inc
include tests/python/Makefile.inc
include tests/torch/Makefile.inc
include tests/native/Makefile.inc
include tests/analysis/Makefile.inc
include tests/findings/Makefile.inc
include tests/report/Makefile.inc
include tests/capture/Makefile.inc
include tests/fuzz/Makefile.inc
