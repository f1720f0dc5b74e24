heapscope_SOURCES += \
	src/cli/arguments.c \
	src/cli/arguments.h \
	src/cli/command.h \
	src/cli/console.c \
	src/cli/console.h \
	src/cli/gdb_script.c \
	src/cli/layouts.c \
	src/cli/main.c \
	src/cli/ps.c
