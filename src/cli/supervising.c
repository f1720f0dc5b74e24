#include "cli/supervising.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/console.h"
#include "inspection/inspection.h"

enum {
    SHELL_SIGNAL_BASE = 128
};

static void say(const char *lines)
{
    hs_console_note("%s", lines);
}

static struct hs_error *open_report(const char *path, enum hs_format format, struct hs_report **report)
{
    struct hs_inspector *inspector = NULL;
    HS_TRY(hs_inspector_open_file(path, &(struct hs_open_options){0}, &inspector));
    return hs_inspector_finish(&inspector, format, report);
}

static void add_growth(const char *baseline, struct hs_report *report)
{
    HS_AUTO_REPORT struct hs_report *earlier = NULL;
    struct hs_error *error = open_report(baseline, HS_FORMAT_TEXT, &earlier);
    if (!error)
        error = hs_reports_compare_looks(
            &(hs_reports){.items = (struct hs_report *[]){earlier, report}, .count = 2});
    if (error)
        hs_report_add_warning(report, "The baseline could not be used, so what grew is not known.");
    hs_error_destroy(error);
}

static struct hs_error *save(const struct hs_report *report, const char *dump, enum hs_format format,
                             const char *path)
{
    const struct hs_render_options options = {.format = format, .top = HS_DEFAULT_TOP, .file = dump};
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TRY(hs_render(report, &options, &text));
    return hs_file_replace(path, HS_REPORT_FILE_MODE, text.items, text.count);
}

static struct hs_error *write_report(const struct hs_report_order *order)
{
    HS_AUTO_REPORT struct hs_report *report = NULL;
    HS_TRY(open_report(order->dump, HS_FORMAT_HTML, &report));
    if (order->baseline)
        add_growth(order->baseline, report);
    struct hs_error *error = save(report, order->dump, HS_FORMAT_TEXT, order->text);
    if (!error)
        error = save(report, order->dump, HS_FORMAT_HTML, order->page);
    if (!order->wants_verdict)
        return error;
    HS_AUTO_TEXT struct hs_text verdict = {0};
    hs_render_verdict(report, &verdict);
    if (!error)
        hs_text_printf(&verdict, "The whole report is in %s", order->text);
    say(hs_text_string(&verdict));
    return error;
}

struct hs_supervisor_options hs_cli_supervisor_options(const struct hs_arguments *arguments)
{
    return (struct hs_supervisor_options){.folder =
                                              arguments->out_folder ? arguments->out_folder : HS_DEFAULT_OUT,
                                          .limit = arguments->limit,
                                          .with_hook = !(arguments->given & HS_OPTION_NO_HOOK),
                                          .max_pause_seconds = arguments->max_pause_seconds,
                                          .say = say,
                                          .write_report = write_report};
}

int hs_cli_die_by(int signal)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    prctl(PR_SET_DUMPABLE, 0);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    kill(getpid(), signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return SHELL_SIGNAL_BASE + signal;
}
