libheapscope_a_SOURCES += \
	src/layout/accessor.c \
	src/layout/dwarf/distil.c \
	src/layout/dwarf/index.c \
	src/layout/dwarf/library.c \
	src/layout/dwarf/recipe.c \
	src/layout/dwarf/shapes.c \
	src/layout/environment.c \
	src/layout/file/read.c \
	src/layout/file/validate.c \
	src/layout/file/write.c \
	src/layout/find/cache.c \
	src/layout/find/child.c \
	src/layout/find/debug_file.c \
	src/layout/find/headers.c \
	src/layout/find/own_files.c \
	src/layout/find/package.c \
	src/layout/find/probe.c \
	src/layout/find/search.c \
	src/layout/find/shipped.c \
	src/layout/layout.c \
	src/layout/object_header.c \
	src/layout/store.c

# The folder is a prerequisite too, so that removing a layout is noticed.
nodist_libheapscope_a_SOURCES += embedded_layouts.c
CLEANFILES += embedded_layouts.c
embedded_layouts.c: $(srcdir)/src/layout/find/embed.sh $(srcdir)/layouts/shipped \
		$(wildcard $(srcdir)/layouts/probes/*.* $(srcdir)/layouts/shipped/*)
	$(AM_V_GEN)$(SHELL) $(srcdir)/src/layout/find/embed.sh $(srcdir)/layouts >$@.partial && mv $@.partial $@

.PHONY: layouts
layouts: heapscope$(EXEEXT)
	python3 $(srcdir)/layouts/generate.py --heapscope ./heapscope$(EXEEXT) $(ONLY)
