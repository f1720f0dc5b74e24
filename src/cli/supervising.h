/* What `run` and `watch` share. */
#pragma once

#include "capture/supervisor/supervisor.h"
#include "cli/arguments.h"

#define HS_DEFAULT_OUT "heapscope-dumps"

struct hs_supervisor_options hs_cli_supervisor_options(const struct hs_arguments *arguments);
/* Ends this process by `signal`, without a core. Pid 1 cannot do that, and gets a shell's exit status for it.
 */
int hs_cli_die_by(int signal);
