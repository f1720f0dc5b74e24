heapscope_SOURCES += \
	src/cli/arguments.c \
	src/cli/attach.c \
	src/cli/console.c \
	src/cli/core.c \
	src/cli/diff.c \
	src/cli/dump.c \
	src/cli/gdb_script.c \
	src/cli/layouts.c \
	src/cli/main.c \
	src/cli/output.c \
	src/cli/ps.c \
	src/cli/query.c \
	src/cli/question.c \
	src/cli/reporting.c \
	src/cli/show.c \
	src/cli/supervising.c
