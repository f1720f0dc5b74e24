libheapscope_a_SOURCES += src/report/format.c src/report/render.h
