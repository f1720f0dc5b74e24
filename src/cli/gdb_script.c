#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "cli/arguments.h"

#define SCRIPT "heapscope.py"

static bool print_if_found(const char *folder, const char *below)
{
    char resolved[PATH_MAX];
    HS_AUTO_FREE char *path = hs_format("%s%s/" SCRIPT, folder, below);
    return path && realpath(path, resolved) && puts(resolved) >= 0;
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    (void)arguments;
    /* An installation that may have been moved, a build inside the source tree, and one in its root. */
    static const char *const PLACES[] = {"/../share/heapscope", "/../gdb", "/gdb"};
    char folder[PATH_MAX];
    if (realpath("/proc/self/exe", folder)) {
        *strrchr(folder, '/') = '\0';
        for (size_t index = 0; index < HS_COUNT(PLACES); index++)
            if (print_if_found(folder, PLACES[index]))
                return NULL;
    }
    if (print_if_found(HS_DATA_FOLDER, ""))
        return NULL;
    return hs_error_remedy(
        hs_error_new(HS_ERROR_NOT_FOUND, "cannot find " SCRIPT " near this program or in %s", HS_DATA_FOLDER),
        "Install heapscope with `make install` or pip; a copy of the program alone lacks it.");
}

const struct hs_command hs_command_gdb_script = {
    .name = "gdb-script",
    .operands = "",
    .summary = "print the path of the script that adds heapscope's commands to gdb",
    .details = "Once gdb has loaded the script, it has `heapscope report`, `heapscope show PATH` and\n"
               "`heapscope why ADDRESS`. They work on a live process, on a core and through gdbserver.",
    .examples = "gdb -p 4242 -x \"$(heapscope gdb-script)\"\n"
                "echo \"source $(heapscope gdb-script)\" >> ~/.gdbinit\n",
    .run = run,
};
