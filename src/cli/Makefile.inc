heapscope_SOURCES += src/cli/main.c
