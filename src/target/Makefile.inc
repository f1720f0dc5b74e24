libheapscope_a_SOURCES += \
	src/target/job.h \
	src/target/live.h \
	src/target/memory.c \
	src/target/memory.h \
	src/target/modules.h \
	src/target/target.h
