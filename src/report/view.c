#include "report/view.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

size_t hs_graph_measure(const struct hs_view *view)
{
    return view->report->devices.count;
}

size_t hs_host_measure(const struct hs_view *view)
{
    return view->report->devices.count + 1;
}

bool hs_view_shows_device(const struct hs_view *view, const char *device)
{
    const char *wanted = view->options->device;
    if (!wanted)
        return true;
    size_t length = strlen(wanted);
    return strncasecmp(device, wanted, length) == 0 && (!device[length] || device[length] == ':');
}

int64_t hs_view_amount(const struct hs_view *view, const struct hs_usage *usage, size_t measure)
{
    int64_t amount = 0;
    if (measure == hs_host_measure(view))
        amount = usage->host_bytes;
    else if (measure == hs_graph_measure(view))
        amount = usage->graph_nodes;
    else if (usage->tensor_bytes && hs_view_shows_device(view, view->report->devices.items[measure]))
        amount = usage->tensor_bytes[measure];
    return amount == HS_UNKNOWN ? 0 : amount;
}

int64_t hs_view_tensor_bytes(const struct hs_view *view, const struct hs_usage *usage)
{
    int64_t sum = 0;
    for (size_t device = 0; device < view->report->devices.count; device++)
        sum += hs_view_amount(view, usage, device);
    return sum;
}

int64_t hs_view_bytes(const struct hs_view *view, const struct hs_usage *usage)
{
    return hs_view_tensor_bytes(view, usage) + hs_view_amount(view, usage, hs_host_measure(view));
}

double hs_view_tensor_rate(const struct hs_view *view, const struct hs_holder *change)
{
    double seconds = view->report->growth->seconds;
    return view->options->device && seconds > 0 ? (double)hs_view_tensor_bytes(view, &change->usage) / seconds
                                                : change->per_second.tensor_bytes;
}

bool hs_view_misses_device(const struct hs_view *view)
{
    hs_vec_each (device, &view->report->devices)
        if (hs_view_shows_device(view, *device))
            return false;
    return view->options->device != NULL;
}

void hs_view_explain_missed_device(const struct hs_view *view, struct hs_text *out)
{
    const hs_string_list *devices = &view->report->devices;
    hs_text_printf(out, "This process has no tensors on %s", view->options->device);
    hs_vec_each (device, devices)
        hs_text_printf(out, "%s%s", device == devices->items ? "; it uses " : ", ", *device);
    hs_text_append(out, ".");
}

static int by_amount(const void *left, const void *right)
{
    const struct hs_ranked *a = left;
    const struct hs_ranked *b = right;
    return a->amount != b->amount ? HS_ORDER(b->amount, a->amount) : HS_ORDER(a->row, b->row);
}

static int by_size(const void *left, const void *right)
{
    const struct hs_ranked *a = left;
    const struct hs_ranked *b = right;
    int order = HS_ORDER(llabs(b->amount), llabs(a->amount));
    return order ? order : by_amount(left, right);
}

void hs_view_rank(const struct hs_view *view, const hs_holder_list *rows, size_t measure, hs_ranking *ranking)
{
    hs_vec_each (row, rows) {
        int64_t amount = hs_view_amount(view, &row->usage, measure);
        if (amount)
            hs_vec_push(ranking, (struct hs_ranked){row, amount});
    }
    hs_vec_sort(ranking, by_size);
}

void hs_view_choose(const struct hs_view *view, const hs_holder_list *rows, hs_ranking *chosen)
{
    size_t top = view->options->top;
    HS_AUTO_FREE bool *is_top = hs_alloc(rows->count + 1, sizeof(*is_top));
    if (!is_top)
        return;
    for (size_t measure = 0; top && measure <= hs_host_measure(view); measure++) {
        HS_AUTO_VEC hs_ranking ranking = {0};
        hs_view_rank(view, rows, measure, &ranking);
        for (size_t place = 0; place < HS_MIN(top, ranking.count); place++)
            is_top[ranking.items[place].row - rows->items] = true;
    }
    hs_vec_each (row, rows)
        if (!top || is_top[row - rows->items])
            hs_vec_push(chosen, (struct hs_ranked){row, hs_view_bytes(view, &row->usage)});
    hs_vec_sort(chosen, by_amount);
}

const char *hs_signal_name(int signal)
{
    static const char *const names[] = {
        [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",
        [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",
        [SIGKILL] = "SIGKILL", [SIGUSR1] = "SIGUSR1", [SIGSEGV] = "SIGSEGV", [SIGUSR2] = "SIGUSR2",
        [SIGPIPE] = "SIGPIPE", [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM", [SIGXCPU] = "SIGXCPU",
        [SIGXFSZ] = "SIGXFSZ", [SIGSYS] = "SIGSYS",
    };
    return signal > 0 && (size_t)signal < HS_COUNT(names) ? names[signal] : NULL;
}
