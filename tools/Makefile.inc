# What is installed beside the program, and the targets for developers.

dist_man_MANS = doc/heapscope.1
bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
fishcompletiondir = $(datadir)/fish/vendor_completions.d
dist_bashcompletion_DATA = tools/completions/heapscope
dist_zshcompletion_DATA = tools/completions/_heapscope
dist_fishcompletion_DATA = tools/completions/heapscope.fish

TOOLS = BUILD_DIR=$(abs_builddir) $(abs_srcdir)/tools

# The tarball gets every file that git tracks, so only what is compiled or installed needs listing.
dist-hook:
	$(TOOLS)/packaging/copy-sources $(distdir)

.PHONY: bench bench-run check-growth check-guest check-processes check-storm check-install coverage lint matrix wheel
.PHONY: check-acceptance check-advice check-gpu check-healthy check-models check-release check-slow check-slurm
.PHONY: check-threads

# `make check` runs the unit tests; this runs those on real processes. PYTEST_FLAGS="-k gdb" picks some.
check-processes: all $(check_PROGRAMS)
	$(TOOLS)/run-pytest -m "not slow" $(PYTEST_FLAGS)

check-slow: all $(check_PROGRAMS)
	$(TOOLS)/run-pytest -m slow $(PYTEST_FLAGS)

check-threads:
	$(TOOLS)/check-threads $(PYTEST_FLAGS)

# The long forms of the tests that CI runs briefly.
check-storm: all $(check_PROGRAMS)
	HEAPSCOPE_TEST_ATTACHES=1000 HEAPSCOPE_TEST_PAUSES=10000 HEAPSCOPE_TEST_KILLS=300 HEAPSCOPE_TEST_SEEDS=50 \
		$(TOOLS)/run-pytest -rP tests/capture/test_storm.py tests/analysis/test_differential.py tests/python/test_free_threaded.py

# The programs of fixtures/acceptance, against their known answers. ACCEPTANCE_FLAGS="--via looks" is an example.
check-acceptance: all
	cd $(srcdir) && python=$$($(TOOLS)/environment newest) && "$$python" fixtures/acceptance/check.py \
		--heapscope $(abs_builddir)/heapscope $(ACCEPTANCE_FLAGS) fixtures/acceptance/*/*.py

# This build's JSON against the last release's, on that release's dumps. RELEASE_PROGRAMS names other programs.
check-release: all
	$(TOOLS)/release/check $(RELEASE_PROGRAMS)

check-install: dist wheel
	$(TOOLS)/packaging/check-install $(abs_builddir)/$(distdir).tar.gz $(abs_srcdir)/dist/$(distdir)-*.whl

# The lines of src/ that the unit tests and those on real processes run. PYTEST_FLAGS applies here too.
coverage:
	$(TOOLS)/coverage $(PYTEST_FLAGS)

# FILES="src/base tools/lint" lints only those.
lint: $(BUILT_SOURCES)
	cd $(srcdir) && $(TOOLS)/lint $(FILES)

# PAIRS="torch2.4 conda" runs only those again.
matrix: all $(check_PROGRAMS)
	$(TOOLS)/matrix.py $(PAIRS)

wheel:
	$(TOOLS)/packaging/build-wheel $(abs_srcdir)/dist

# Real OOM kills and Yama, in a qemu guest. SCENARIOS="killed_as_group" runs only those.
check-guest: all
	$(TOOLS)/guest/check $(SCENARIOS)

# `attach --for` on a healthy and a leaking ResNet-18 loop. GROWTH_FLAGS="--runs 3" makes fewer than 20 runs.
check-growth: all
	$(TOOLS)/check_growth.py $(GROWTH_FLAGS)

# Five watches on each healthy job of fixtures/healthy. HEALTHY_FLAGS="--watches 1" is quicker.
check-healthy: all
	$(TOOLS)/check_healthy.py $(HEALTHY_FLAGS)

# Every entry of the table of advice, on its real library. `make check-processes` runs only the quick ones.
check-advice: all
	HEAPSCOPE_TEST_ALL_ADVICE=1 $(MAKE) check-processes PYTEST_FLAGS="-k test_advice $(PYTEST_FLAGS)"

# Every job of fixtures/gpu/troubles with its fix, and 1,000 looks at a busy allocator, on the simulated GPU.
check-gpu: all $(check_PROGRAMS)
	HEAPSCOPE_TEST_GPU_LOOKS=1000 $(TOOLS)/run-pytest -rP tests/findings/gpu/long_troubles.py tests/allocator/cuda

# Layers and --peak on GPT-2, BERT and ResNet-50, against hooks and torch's MemTracker.
check-models: all
	$(TOOLS)/run-pytest -n0 -rP tests/analysis/layers/check_real_models.py $(PYTEST_FLAGS)

# `--job` on two Slurm nodes, in namespaces of their own. It needs root.
check-slurm: all
	$(TOOLS)/system-packages slurm
	$(TOOLS)/run-pytest -n0 -rP tests/capture/slurm/check_cluster.py $(PYTEST_FLAGS)

# What `heapscope run` costs a training job. BENCH_FLAGS="--python .venv/bin/python" names one with torch.
bench-run: all
	$(TOOLS)/bench_run.py $(BENCH_FLAGS)

# The table of doc/performance.md. BENCH_FLAGS="--rows reference small --rounds 5" picks some of it.
bench: all
	$(TOOLS)/bench/run $(BENCH_FLAGS)
