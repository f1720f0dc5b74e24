# The gdb commands: a script, and the engine as a library that the script loads. To automake the library is a
# program, which spares the project libtool.
dist_pkgdata_DATA = gdb/heapscope.py

pkglibexec_PROGRAMS = libheapscope-gdb.so
# -shared comes last, or a -pie in LDFLAGS would undo it.
libheapscope_gdb_so_LINK = $(CCLD) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@
libheapscope_gdb_so_LDADD = $(ENGINE_LIBS)
libheapscope_gdb_so_SOURCES = \
	gdb/bridge.c \
	gdb/inferior.c \
	src/cli/arguments.c \
	src/cli/console.c \
	src/cli/output.c \
	src/cli/question.c

AM_CPPFLAGS += -DHS_DATA_FOLDER='"$(pkgdatadir)"'
