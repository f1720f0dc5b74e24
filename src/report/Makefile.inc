libheapscope_a_SOURCES += \
	src/report/formats.h \
	src/report/html.c \
	src/report/json.c \
	src/report/pprof.c \
	src/report/render.c \
	src/report/render.h \
	src/report/steps.c \
	src/report/steps.h \
	src/report/view.c \
	src/report/view.h
libheapscope_a_SOURCES += \
	src/report/text/growth.c \
	src/report/text/holders.c \
	src/report/text/inspection.c \
	src/report/text/memory.c \
	src/report/text/opening.c \
	src/report/text/ranks.c \
	src/report/text/sections.h \
	src/report/text/sheet.c \
	src/report/text/sheet.h \
	src/report/text/stacks.c \
	src/report/text/text.c
