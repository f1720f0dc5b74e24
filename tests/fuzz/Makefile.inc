# Only tools/fuzz builds these programs, in a folder that it configures for clang and the sanitizers.
fuzz_programs = fuzz-blocks fuzz-core fuzz-cuda fuzz-heap fuzz-layout fuzz-text faults
EXTRA_PROGRAMS = $(fuzz_programs)

fuzz_support = \
	tests/fuzz/support/checks.c \
	tests/fuzz/support/checks.h \
	tests/fuzz/support/patches.c \
	tests/fuzz/support/patches.h \
	tests/fuzz/support/sites.c \
	tests/fuzz/support/sites.h \
	tests/fuzz/support/subject.c \
	tests/fuzz/support/subject.h

fuzz_blocks_SOURCES = tests/fuzz/targets/blocks.c tests/fuzz/support/mutator.c $(fuzz_support)
fuzz_blocks_LDADD = $(ENGINE_LIBS)
fuzz_blocks_LDFLAGS = -fsanitize=fuzzer
fuzz_core_SOURCES = tests/fuzz/targets/core.c $(fuzz_support)
fuzz_core_LDADD = $(ENGINE_LIBS)
fuzz_core_LDFLAGS = -fsanitize=fuzzer
fuzz_cuda_SOURCES = tests/fuzz/targets/cuda.c $(fuzz_support)
fuzz_cuda_LDADD = $(ENGINE_LIBS)
fuzz_cuda_LDFLAGS = -fsanitize=fuzzer
fuzz_heap_SOURCES = tests/fuzz/targets/heap.c tests/fuzz/support/mutator.c $(fuzz_support)
fuzz_heap_LDADD = $(ENGINE_LIBS)
fuzz_heap_LDFLAGS = -fsanitize=fuzzer
fuzz_layout_SOURCES = tests/fuzz/targets/layout.c $(fuzz_support)
fuzz_layout_LDADD = $(ENGINE_LIBS)
fuzz_layout_LDFLAGS = -fsanitize=fuzzer
fuzz_text_SOURCES = tests/fuzz/targets/text.c $(fuzz_support)
fuzz_text_LDADD = $(ENGINE_LIBS)
fuzz_text_LDFLAGS = -fsanitize=fuzzer
faults_SOURCES = tests/fuzz/faults.c $(fuzz_support)
faults_LDADD = $(ENGINE_LIBS)
faults_LDFLAGS = -Wl,--wrap=calloc,--wrap=read,--wrap=write,--wrap=pwrite

.PHONY: fuzz-programs fuzz check-faults check-sanitizers

fuzz-programs: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) $(fuzz_programs)

# TARGETS="core torch" runs only those; FUZZ_SECONDS is the time for each.
fuzz: all
	$(TOOLS)/fuzz run $(TARGETS)

check-faults: all
	$(TOOLS)/fuzz faults

check-sanitizers: all
	$(TOOLS)/fuzz replay
