#include "capture/dump.h"

#include <unistd.h>

#include "analysis/layers/peak.h"
#include "base/units.h"
#include "capture/peak/peak.h"
#include "capture/snapshot.h"
#include "cli/console.h"
#include "cli/output.h"
#include "cli/reporting.h"

static struct hs_error *run(struct hs_arguments *arguments)
{
    if (!(arguments->given & HS_OPTION_OUTPUT))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "`dump` needs -o FILE"),
                               "For example: heapscope dump %s -o job.dump", arguments->operands[0]);
    if (!arguments->output && isatty(STDOUT_FILENO))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "a dump is not for a terminal"),
                               "Redirect it, or name a file with -o.");
    if (!arguments->output)
        arguments->output = "/dev/stdout";
    int64_t pid = 0;
    struct hs_target *target = NULL;
    HS_TRY(hs_cli_prepare(arguments));
    HS_AUTO_TEXT struct hs_text file = {0};
    HS_TRY(hs_output_resolve(arguments->output, &file));
    HS_TRY(hs_cli_find_python(arguments->operands[0], &pid));
    struct hs_snapshot_options options = {arguments->open.max_pause_seconds, hs_console_progress()};
    HS_TRY(arguments->open.peak_wait_seconds > 0
               ? hs_snapshot_take_at_peak(pid, &options, arguments->open.peak_wait_seconds, &target)
               : hs_snapshot_take(pid, &options, &target));
    struct hs_peak_note peak;
    if (hs_peak_note_of(target, &peak) && peak.outcome != HS_PEAK_FOUND) {
        HS_AUTO_TEXT struct hs_text why = {0};
        hs_peak_explain_absence(&peak, &why);
        hs_console_note("%s", hs_text_string(&why));
    }
    uint64_t size = 0;
    struct hs_error *error = hs_dump_write(target, hs_text_string(&file), hs_console_progress(), &size);
    if (!error)
        hs_console_note("wrote %s (%s; paused %s)", arguments->output, hs_bytes_label((int64_t)size).text,
                        hs_duration_label(target->process.pause_seconds).text);
    hs_target_destroy(target);
    return error;
}

const struct hs_command hs_command_dump = {
    .name = "dump",
    .operands = "PID -o FILE",
    .summary = "save a small, self-contained core for later",
    .details =
        "Saves what `attach` copies, without the tensors' data. `core`, `show` and `diff` open it on any\n"
        "machine. It holds the process's strings, secrets included, so only its owner may read it.",
    .examples = "heapscope dump 4242 -o before.dump\n"
                "kubectl exec POD -- heapscope dump 1 -o - > job.dump\n",
    .options = HS_OPTION_OUTPUT | HS_OPTIONS_PEAK | HS_OPTION_MAX_PAUSE | HS_OPTION_MAX_MEMORY,
    .reworded_option = HS_OPTION_OUTPUT,
    .reworded_help = "write to FILE; - is standard output",
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
