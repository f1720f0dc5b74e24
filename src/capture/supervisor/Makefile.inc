libheapscope_a_SOURCES += \
	src/capture/supervisor/descriptors.c \
	src/capture/supervisor/folder.c \
	src/capture/supervisor/gpu_copy.c \
	src/capture/supervisor/hook.c \
	src/capture/supervisor/job_tree.c \
	src/capture/supervisor/log.c \
	src/capture/supervisor/loop.c \
	src/capture/supervisor/pressure.c \
	src/capture/supervisor/proxy.c \
	src/capture/supervisor/relay.c \
	src/capture/supervisor/reports.c \
	src/capture/supervisor/schedule.c \
	src/capture/supervisor/supervisor.c \
	src/capture/supervisor/task.c \
	src/capture/supervisor/tracee.c \
	src/capture/supervisor/triggers.c

BUILT_SOURCES += src/capture/supervisor/sitecustomize.inc
CLEANFILES += src/capture/supervisor/sitecustomize.inc
src/capture/supervisor/sitecustomize.inc: $(srcdir)/src/capture/supervisor/sitecustomize.py
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tu1 $(srcdir)/src/capture/supervisor/sitecustomize.py | \
		sed 's/[0-9][0-9]*/&,/g' >$@.new && mv $@.new $@
src/capture/supervisor/hook.$(OBJEXT): src/capture/supervisor/sitecustomize.inc
