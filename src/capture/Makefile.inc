libheapscope_a_SOURCES += \
	src/capture/discover.c \
	src/capture/discover.h \
	src/capture/dump.c \
	src/capture/dump.h \
	src/capture/dump_contents.c \
	src/capture/dump_contents.h \
	src/capture/snapshot.c \
	src/capture/snapshot.h \
	src/capture/snapshot/copy.c \
	src/capture/snapshot/copy.h \
	src/capture/snapshot/guard.c \
	src/capture/snapshot/guard.h \
	src/capture/snapshot/pages.c \
	src/capture/snapshot/pages.h \
	src/capture/snapshot/pause.c \
	src/capture/snapshot/pause.h \
	src/capture/snapshot/payloads.c \
	src/capture/snapshot/payloads.h \
	src/capture/snapshot/plan.c \
	src/capture/snapshot/plan.h \
	src/capture/snapshot/resident.c \
	src/capture/snapshot/store.c \
	src/capture/snapshot/store.h \
	src/capture/snapshot/survey.c \
	src/capture/snapshot/survey.h \
	src/capture/snapshot/tracer.c \
	src/capture/snapshot/tracer.h
