/* heapscope ps: the Python processes that could be inspected. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/discover.h"
#include "cli/arguments.h"
#include "cli/console.h"

enum {
    LIST_SCHEMA = 1,
    LEAST_COMMAND_CHARACTERS = 20,
    INDENT = 2,
};

static json_t *number_or_null(int64_t number)
{
    return number == HS_UNKNOWN ? json_null() : json_integer(number);
}

static struct hs_error *print_json(const struct hs_python_processes *processes)
{
    json_t *rows = json_array();
    bool whole = true;
    hs_vec_each (process, processes) {
        json_t *row =
            json_pack("{sI sI so so so ss so sb so ss}", "pid", (json_int_t)process->pid, "parent",
                      (json_int_t)process->parent, "container_pid",
                      number_or_null(process->inner_pid == process->pid ? HS_UNKNOWN : process->inner_pid),
                      "uid", number_or_null(process->user_id), "rss", number_or_null(process->rss), "role",
                      hs_process_role_name(process->role), "rank", number_or_null(process->rank), "readable",
                      process->is_readable, "torch",
                      process->is_readable ? json_boolean(process->has_torch) : json_null(), "command",
                      process->command);
        whole &= json_array_append_new(rows, row) == 0;
    }
    json_t *list = json_pack("{si so}", "schema", LIST_SCHEMA, "processes", rows);
    whole = whole && list;
    if (whole && json_dumpf(list, stdout, JSON_INDENT(INDENT)) == 0)
        putchar('\n');
    json_decref(list);
    return whole ? NULL : hs_error_no_memory();
}

static struct hs_label number_label(int64_t number)
{
    struct hs_label label = {"-"};
    if (number != HS_UNKNOWN)
        (void)snprintf(label.text, sizeof(label.text), "%" PRId64, number);
    return label;
}

static int print_cells(const char *pid, const char *user, const char *memory, const char *rank,
                       const char *role, const char *torch)
{
    return printf("%8s  %-10.10s %9s  %4s  %-8s  %-5s  ", pid, user, memory, rank, role, torch);
}

static void print_row(const struct hs_python_process *process, size_t width)
{
    const struct passwd *user = getpwuid((uid_t)process->user_id);
    const char *torch = process->has_torch ? "yes" : "no";
    int used = print_cells(number_label(process->pid).text,
                           user ? user->pw_name : number_label(process->user_id).text,
                           hs_bytes_label(process->rss).text, number_label(process->rank).text,
                           hs_process_role_name(process->role), process->is_readable ? torch : "?");
    if (process->inner_pid != process->pid)
        used += printf("[pid %" PRId64 " in its container] ", process->inner_pid);
    int room = HS_MAX((int)width - used - (int)strlen("..."), LEAST_COMMAND_CHARACTERS);
    HS_AUTO_TEXT struct hs_text command = {0};
    hs_text_append_inert(&command, process->command, strlen(process->command),
                         width ? (size_t)room : SIZE_MAX);
    puts(hs_text_string(&command));
}

static void print_table(const struct hs_python_processes *processes)
{
    if (!processes->count) {
        hs_console_note("no Python process can be seen from here");
        return;
    }
    print_cells("PID", "USER", "MEMORY", "RANK", "ROLE", "TORCH");
    puts("COMMAND");
    const struct hs_python_process *forbidden = NULL;
    hs_vec_each (process, processes) {
        print_row(process, hs_console_width(STDOUT_FILENO));
        forbidden = process->is_readable ? forbidden : process;
    }
    (void)fflush(stdout);
    if (forbidden)
        hs_console_note("no permission for those marked '?'; `heapscope attach %" PRId64 "` says why",
                        forbidden->pid);
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    enum hs_format format = arguments->render.format;
    if (format != HS_FORMAT_TEXT && format != HS_FORMAT_JSON)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "ps has no such format"),
                               "Use --format text or --format json.");
    HS_CLEANUP(hs_python_processes_deinit) struct hs_python_processes processes = {0};
    HS_TRY(arguments->job ? hs_discover_slurm_job(arguments->job, &processes) : hs_discover_all(&processes));
    if (format == HS_FORMAT_JSON)
        HS_TRY(print_json(&processes));
    else
        print_table(&processes);
    return fflush(stdout) == 0 && !ferror(stdout) ? NULL : hs_error_errno(errno, "cannot write the list");
}

const struct hs_command hs_command_ps = {
    .name = "ps",
    .operands = "",
    .summary = "list the Python processes that can be inspected",
    .details =
        "Lists every Python process that can be seen, in containers too, with its resident memory, its rank\n"
        "and its role: main, worker (a DataLoader's, say) or launcher (such as torchrun). It pauses "
        "nothing.",
    .examples = "heapscope ps\nheapscope ps --format json\n",
    .options = HS_OPTION_FORMAT | HS_OPTION_JOB,
    .reworded = {{HS_OPTION_FORMAT, "text (the default) or json"},
                 {HS_OPTION_JOB, "only this node's processes of the Slurm job with that number"}},
    .run = run,
};
