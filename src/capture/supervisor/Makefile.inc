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

embedded_scripts = src/capture/supervisor/hook.inc src/capture/supervisor/sitecustomize.inc
BUILT_SOURCES += $(embedded_scripts)
CLEANFILES += $(embedded_scripts)
SUFFIXES = .py .inc
.py.inc:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@.new && mv $@.new $@
src/capture/supervisor/hook.$(OBJEXT): $(embedded_scripts)
