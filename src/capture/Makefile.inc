libheapscope_a_SOURCES += \
	src/capture/discover.c \
	src/capture/discover.h \
	src/capture/dump.c \
	src/capture/dump.h \
	src/capture/dump_contents.c \
	src/capture/dump_contents.h \
	src/capture/snapshot.h
