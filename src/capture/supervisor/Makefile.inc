libheapscope_a_SOURCES += \
	src/capture/supervisor/descriptors.c \
	src/capture/supervisor/descriptors.h \
	src/capture/supervisor/detach.h \
	src/capture/supervisor/folder.c \
	src/capture/supervisor/folder.h \
	src/capture/supervisor/hook.c \
	src/capture/supervisor/hook.h \
	src/capture/supervisor/job_tree.c \
	src/capture/supervisor/job_tree.h \
	src/capture/supervisor/log.c \
	src/capture/supervisor/log.h \
	src/capture/supervisor/loop.c \
	src/capture/supervisor/pressure.c \
	src/capture/supervisor/pressure.h \
	src/capture/supervisor/proxy.c \
	src/capture/supervisor/proxy.h \
	src/capture/supervisor/relay.c \
	src/capture/supervisor/relay.h \
	src/capture/supervisor/reports.c \
	src/capture/supervisor/schedule.c \
	src/capture/supervisor/state.h \
	src/capture/supervisor/supervisor.c \
	src/capture/supervisor/supervisor.h \
	src/capture/supervisor/task.c \
	src/capture/supervisor/task.h \
	src/capture/supervisor/tracee.c \
	src/capture/supervisor/tracee.h \
	src/capture/supervisor/triggers.c

BUILT_SOURCES += src/capture/supervisor/sitecustomize.inc
CLEANFILES += src/capture/supervisor/sitecustomize.inc
src/capture/supervisor/sitecustomize.inc: $(srcdir)/src/capture/supervisor/sitecustomize.py
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tu1 $(srcdir)/src/capture/supervisor/sitecustomize.py | \
		sed 's/[0-9][0-9]*/&,/g' >$@.new && mv $@.new $@
src/capture/supervisor/hook.$(OBJEXT): src/capture/supervisor/sitecustomize.inc
