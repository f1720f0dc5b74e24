libheapscope_a_SOURCES += \
	src/target/address_table.c \
	src/target/cgroups.c \
	src/target/debuginfod.c \
	src/target/image.c \
	src/target/job.c \
	src/target/job_gpu.c \
	src/target/live/access.c \
	src/target/live/files.c \
	src/target/live/live.c \
	src/target/live/remote.c \
	src/target/memory.c \
	src/target/memory_limit.c \
	src/target/modules.c \
	src/target/open_files.c \
	src/target/proc/maps.c \
	src/target/proc/pagemap.c \
	src/target/proc/parse.c \
	src/target/proc/proc.c \
	src/target/rtti.c \
	src/target/scan.c \
	src/target/target.c
