# One non-recursive build. Each folder lists its own files in a Makefile.inc.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -I$(top_srcdir)/tests $(DEPS_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-fPIC -fvisibility=hidden -pthread
if WERROR
AM_CFLAGS += -Werror
endif
ARFLAGS = cr
ENGINE_LIBS = libheapscope.a $(DEPS_LIBS) -ldl -lm -lrt

noinst_LIBRARIES = libheapscope.a
libheapscope_a_SOURCES =
nodist_libheapscope_a_SOURCES =

bin_PROGRAMS = heapscope
heapscope_SOURCES =
heapscope_LDADD = $(ENGINE_LIBS)

check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE

include src/base/Makefile.inc
include src/target/Makefile.inc
include src/target/core/Makefile.inc
include src/layout/Makefile.inc
include src/allocator/Makefile.inc
include src/allocator/cuda/Makefile.inc
include src/graph/Makefile.inc
include src/python/Makefile.inc
include src/torch/Makefile.inc
include src/native/Makefile.inc
include src/analysis/Makefile.inc
include src/analysis/layers/Makefile.inc
include src/analysis/gpu/Makefile.inc
include src/analysis/breakdown/Makefile.inc
include src/findings/Makefile.inc
include src/findings/gpu/Makefile.inc
include src/report/Makefile.inc
include src/capture/Makefile.inc
include src/capture/peak/Makefile.inc
include src/capture/supervisor/Makefile.inc
include src/inspection/Makefile.inc
include src/cli/Makefile.inc
include gdb/Makefile.inc
include tests/Makefile.inc
include tools/Makefile.inc
