libheapscope_a_SOURCES += \
	src/capture/budget.c \
	src/capture/discover.c \
	src/capture/dump.c \
	src/capture/dump_contents.c \
	src/capture/globals.c \
	src/capture/slurm/commands.c \
	src/capture/slurm/job.c \
	src/capture/slurm/nodes.c \
	src/capture/snapshot.c \
	src/capture/snapshot/cache.c \
	src/capture/snapshot/copy.c \
	src/capture/snapshot/gpu.c \
	src/capture/snapshot/guard.c \
	src/capture/snapshot/pages.c \
	src/capture/snapshot/pause.c \
	src/capture/snapshot/payloads.c \
	src/capture/snapshot/plain.c \
	src/capture/snapshot/plan.c \
	src/capture/snapshot/resident.c \
	src/capture/snapshot/stops.c \
	src/capture/snapshot/store.c \
	src/capture/snapshot/survey.c \
	src/capture/snapshot/tracer.c \
	src/capture/unrelated.c
