heapscope_SOURCES += \
	src/cli/arguments.c \
	src/cli/arguments.h \
	src/cli/attach.c \
	src/cli/command.h \
	src/cli/console.c \
	src/cli/console.h \
	src/cli/core.c \
	src/cli/diff.c \
	src/cli/dump.c \
	src/cli/gdb_script.c \
	src/cli/layouts.c \
	src/cli/main.c \
	src/cli/ps.c \
	src/cli/reporting.c \
	src/cli/reporting.h \
	src/cli/show.c \
	src/cli/supervising.c
