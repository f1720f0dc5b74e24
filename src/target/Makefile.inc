libheapscope_a_SOURCES += \
	src/target/image.c \
	src/target/image.h \
	src/target/job.h \
	src/target/live.h \
	src/target/live/access.c \
	src/target/live/access.h \
	src/target/live/files.c \
	src/target/live/files.h \
	src/target/live/live.c \
	src/target/live/remote.c \
	src/target/live/remote.h \
	src/target/live/source.h \
	src/target/memory.c \
	src/target/memory.h \
	src/target/modules.c \
	src/target/modules.h \
	src/target/proc/maps.c \
	src/target/proc/maps.h \
	src/target/proc/pagemap.c \
	src/target/proc/pagemap.h \
	src/target/proc/parse.c \
	src/target/proc/proc.c \
	src/target/proc/proc.h \
	src/target/rtti.c \
	src/target/rtti.h \
	src/target/target.c \
	src/target/target.h
