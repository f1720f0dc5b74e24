libheapscope_a_SOURCES += \
	src/report/html.c \
	src/report/json.c \
	src/report/json_gpu.c \
	src/report/json_layers.c \
	src/report/pickle.c \
	src/report/pprof.c \
	src/report/render.c \
	src/report/snapshot.c \
	src/report/tensors.c \
	src/report/view.c
libheapscope_a_SOURCES += \
	src/report/text/gpu.c \
	src/report/text/growth.c \
	src/report/text/holders.c \
	src/report/text/inspection.c \
	src/report/text/layers.c \
	src/report/text/memory.c \
	src/report/text/opening.c \
	src/report/text/ranks.c \
	src/report/text/sheet.c \
	src/report/text/stacks.c \
	src/report/text/text.c

libheapscope_a_SOURCES += src/report/page/page.h

# In the order in which they are joined: a script comes after those that it imports.
page_files = \
	$(srcdir)/src/report/page/page.html \
	$(srcdir)/src/report/page/theme.css \
	$(srcdir)/src/report/page/page.css \
	$(srcdir)/src/report/page/holders.css \
	$(srcdir)/src/report/page/layers.css \
	$(srcdir)/src/report/page/gpu.css \
	$(srcdir)/src/report/page/dom.js \
	$(srcdir)/src/report/page/format.js \
	$(srcdir)/src/report/page/measures.js \
	$(srcdir)/src/report/page/tree.js \
	$(srcdir)/src/report/page/icicle.js \
	$(srcdir)/src/report/page/detail.js \
	$(srcdir)/src/report/page/holders.js \
	$(srcdir)/src/report/page/explorer.js \
	$(srcdir)/src/report/page/summary.js \
	$(srcdir)/src/report/page/timeline.js \
	$(srcdir)/src/report/page/growth.js \
	$(srcdir)/src/report/page/memory.js \
	$(srcdir)/src/report/page/layers.js \
	$(srcdir)/src/report/page/gpu.js \
	$(srcdir)/src/report/page/ranks.js \
	$(srcdir)/src/report/page/main.js

nodist_libheapscope_a_SOURCES += src/report/embedded_page.c
CLEANFILES += src/report/embedded_page.c
src/report/embedded_page.c: $(srcdir)/src/report/page/embed.sh $(page_files)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SHELL) $(srcdir)/src/report/page/embed.sh $(page_files) >$@.new && mv $@.new $@
