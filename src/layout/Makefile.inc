libheapscope_a_SOURCES += \
	src/layout/accessor.c \
	src/layout/accessor.h \
	src/layout/dwarf/distil.c \
	src/layout/dwarf/distil.h \
	src/layout/dwarf/index.c \
	src/layout/dwarf/index.h \
	src/layout/dwarf/library.c \
	src/layout/dwarf/library.h \
	src/layout/dwarf/recipe.c \
	src/layout/dwarf/recipe.h \
	src/layout/dwarf/shapes.c \
	src/layout/dwarf/shapes.h \
	src/layout/environment.c \
	src/layout/environment.h \
	src/layout/file/format.h \
	src/layout/file/read.c \
	src/layout/file/validate.c \
	src/layout/file/write.c \
	src/layout/find/cache.c \
	src/layout/find/cache.h \
	src/layout/find/child.c \
	src/layout/find/child.h \
	src/layout/find/debug_file.c \
	src/layout/find/debug_file.h \
	src/layout/find/embedded.h \
	src/layout/find/headers.c \
	src/layout/find/own_files.c \
	src/layout/find/own_files.h \
	src/layout/find/package.c \
	src/layout/find/package.h \
	src/layout/find/probe.c \
	src/layout/find/probe.h \
	src/layout/find/search.c \
	src/layout/find/search.h \
	src/layout/find/shipped.c \
	src/layout/find/shipped.h \
	src/layout/layout.c \
	src/layout/layout.h \
	src/layout/layout_private.h \
	src/layout/store.c \
	src/layout/store.h

# The folder is a prerequisite too, so that removing a layout is noticed.
nodist_libheapscope_a_SOURCES += embedded_layouts.c
CLEANFILES += embedded_layouts.c
embedded_layouts.c: $(srcdir)/src/layout/find/embed.sh $(srcdir)/layouts/shipped \
		$(wildcard $(srcdir)/layouts/probes/*.* $(srcdir)/layouts/shipped/*)
	$(AM_V_GEN)$(SHELL) $(srcdir)/src/layout/find/embed.sh $(srcdir)/layouts >$@.partial && mv $@.partial $@

.PHONY: layouts
layouts: heapscope$(EXEEXT)
	python3 $(srcdir)/layouts/generate.py --heapscope ./heapscope$(EXEEXT) $(ONLY)
