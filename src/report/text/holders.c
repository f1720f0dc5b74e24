/* The holders, ranked by each measure. */
#include <string.h>

#include "base/map.h"
#include "report/text/sections.h"

#define OWNERS_NAMED 2
/* Of a long tail of rows, the roots that hold at least a tenth are named. */
#define LONG_TAIL 20
#define TAIL_PARTS 10
#define TAIL_ROOTS_NAMED 3
/* A row is noise below 1/200 of its total, or 1/20 of an even share of it if that is less. */
#define NOISE_PARTS 200
#define NOISE_PARTS_PER_ROW 20
/* Every interpreter has a long tail of modules with a little host memory each. */
#define HOST_NOISE_FACTOR 4

bool hs_is_negligible(const struct hs_view *view, int64_t amount, int64_t total)
{
    double parts = HS_MAX(NOISE_PARTS, NOISE_PARTS_PER_ROW * (double)view->options->top);
    return view->options->top ? (double)llabs(amount) * parts < (double)llabs(total) : !amount;
}

const struct hs_holder *hs_largest_row(const struct hs_view *view, const hs_holder_list *rows)
{
    struct hs_ranked largest = {0};
    hs_vec_each (row, rows) {
        int64_t bytes = hs_view_bytes(view, &row->usage);
        bool is_library = row->is_import_cost || (strcmp(row->root, "native") == 0 && !row->tensors);
        if (bytes > largest.amount && !is_library)
            largest = (struct hs_ranked){row, bytes};
    }
    return largest.row;
}

void hs_phrase_usage(const struct hs_view *view, const struct hs_usage *usage, bool is_change,
                     struct hs_text *list)
{
    for (size_t measure = 0; measure <= hs_host_measure(view); measure++) {
        int64_t amount = hs_view_amount(view, usage, measure);
        const char *sign = is_change && amount > 0 ? "+" : "";
        if (!amount)
            continue;
        if (measure == hs_graph_measure(view))
            hs_phrase(list, "%s%s graph node%s", sign, hs_count_label(amount).text, hs_plural(amount));
        else
            hs_phrase(list, "%s%s %s", sign, hs_bytes_label(amount).text,
                      measure == hs_host_measure(view) ? "host" : view->report->devices.items[measure]);
    }
}

void hs_describe_holder(struct hs_sheet *sheet, const struct hs_holder *row)
{
    HS_AUTO_TEXT struct hs_text kind = {0};
    hs_text_append(&kind, row->type ? row->type : "");
    if (row->length >= 0)
        hs_text_printf(&kind, " of %s", hs_count_label(row->length).text);
    if (row->capacity > 0 && row->length >= row->capacity)
        hs_text_append(&kind, " (full)");
    else if (row->capacity > 0)
        hs_text_printf(&kind, " (max %s)", hs_count_label(row->capacity).text);
    hs_sheet_text(sheet, HS_PLAIN, kind.items);
    /* A figure that rests mostly on the scan is marked. The scan's own rows say what they are. */
    bool is_scanned = row->usage.native_bytes > hs_view_bytes(&sheet->view, &row->usage) / 2 &&
                      row->usage.native_bytes > 0 && row->usage.native_bytes != row->usage.host_bytes;
    if (is_scanned)
        hs_sheet_cell(sheet, HS_SPAN, "%s%s(%s native, by scan)", row->summary, *row->summary ? " " : "",
                      hs_bytes_label(row->usage.native_bytes).text);
    else
        hs_sheet_text(sheet, HS_SPAN, row->summary);
}

static void name_other_owners(struct hs_sheet *sheet, const struct hs_holder *row)
{
    const hs_string_list *owners = &row->also_held_by;
    if (!owners->count)
        return;
    HS_AUTO_TEXT struct hs_text names = {0};
    for (size_t index = 0; index < HS_MIN(owners->count, OWNERS_NAMED); index++)
        hs_phrase(&names, "%s", owners->items[index]);
    if (row->has_more_owners)
        hs_text_append(&names, " and more");
    else if (owners->count > OWNERS_NAMED)
        hs_text_printf(&names, " and %zu more", owners->count - OWNERS_NAMED);
    hs_sheet_cell(sheet, HS_DIM, "also held by %s", hs_text_string(&names));
}

static void put_amount(struct hs_sheet *sheet, size_t measure, int64_t amount)
{
    const hs_string_list *devices = &sheet->view.report->devices;
    if (measure == hs_graph_measure(&sheet->view))
        hs_sheet_count(sheet, amount);
    else
        hs_sheet_bytes(sheet, amount);
    hs_sheet_text(sheet, HS_UNIT, measure < devices->count ? devices->items[measure] : NULL);
}

static int by_value(const void *left, const void *right)
{
    const struct hs_string_entry *a = left;
    const struct hs_string_entry *b = right;
    return a->value != b->value ? HS_ORDER(b->value, a->value) : strcmp(a->key, b->key);
}

/* Says what imports cost, so that it is not taken for a hidden leak. */
static void name_main_roots(struct hs_arena *arena, const struct hs_ranked *tail, size_t count, int64_t sum,
                            struct hs_text *out)
{
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map roots = {0};
    for (size_t index = 0; index < count; index++) {
        const struct hs_holder *row = tail[index].row;
        const char *root = row->steps.count ? row->steps.items[0].text : "?";
        uint64_t *amount = hs_string_map_insert(
            &roots,
            hs_arena_printf(arena, "%s %s", row->is_import_cost ? "the cost of importing" : "in", root));
        if (amount)
            *amount += (uint64_t)tail[index].amount;
    }
    hs_vec_sort(&roots, by_value);
    for (size_t index = 0; index < HS_MIN(roots.count, TAIL_ROOTS_NAMED); index++)
        if (roots.items[index].value >= (uint64_t)sum / TAIL_PARTS)
            hs_text_printf(out, "%s %.0f%% %s", index ? "," : ":",
                           100 * (double)roots.items[index].value / (double)sum, roots.items[index].key);
}

static void put_tail(struct hs_sheet *sheet, size_t measure, const struct hs_ranked *tail, size_t count)
{
    int64_t sum = 0;
    for (size_t index = 0; index < count; index++)
        sum += tail[index].amount;
    HS_AUTO_TEXT struct hs_text words = {0};
    hs_phrase_count(&words, (int64_t)count, "smaller holder");
    if (count >= LONG_TAIL && sum > 0)
        name_main_roots(&sheet->arena, tail, count, sum, &words);
    put_amount(sheet, measure, sum);
    hs_sheet_cell(sheet, HS_DIM | HS_SPAN, "in %s", hs_text_string(&words));
    hs_sheet_end_row(sheet);
}

static void put_ranking(struct hs_sheet *sheet, size_t measure)
{
    const struct hs_view *view = &sheet->view;
    int64_t total = hs_view_amount(view, &view->report->totals, measure);
    int64_t factor = measure == hs_host_measure(view) && view->options->top ? HOST_NOISE_FACTOR : 1;
    HS_AUTO_VEC hs_ranking ranking = {0};
    hs_view_rank(view, &view->report->holders, measure, &ranking);

    size_t shown = 0;
    for (; shown < ranking.count && (!view->options->top || shown < view->options->top); shown++) {
        const struct hs_ranked *next = &ranking.items[shown];
        /* One row takes no more room than the line that would stand for it. */
        if (shown && shown + 1 < ranking.count && hs_is_negligible(view, next->amount / factor, total))
            break;
        put_amount(sheet, measure, next->amount);
        hs_sheet_text(sheet, HS_NAME, next->row->path);
        hs_describe_holder(sheet, next->row);
        name_other_owners(sheet, next->row);
        hs_sheet_end_row(sheet);
    }
    if (shown < ranking.count)
        put_tail(sheet, measure, ranking.items + shown, ranking.count - shown);
}

struct device_total {
    size_t device;
    int64_t bytes;
};

static int by_total(const void *left, const void *right)
{
    const struct device_total *a = left;
    const struct device_total *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : HS_ORDER(a->device, b->device);
}

static void print_tensor_bytes(struct hs_sheet *sheet)
{
    const struct hs_view *view = &sheet->view;
    const struct hs_report *report = view->report;
    HS_AUTO_TEXT struct hs_text remark = {0};
    if (hs_view_misses_device(view))
        hs_view_explain_missed_device(view, &remark);
    hs_phrase_usage(view, &(struct hs_usage){.tensor_bytes = report->totals.tensor_bytes}, false, &remark);
    if (!remark.count)
        return;
    hs_sheet_heading(sheet, "Tensor bytes", remark.items);
    HS_AUTO_VEC HS_VEC(struct device_total) devices = {0};
    hs_vec_each (name, &report->devices) {
        size_t device = (size_t)(name - report->devices.items);
        hs_vec_push(&devices, (struct device_total){device, hs_view_amount(view, &report->totals, device)});
    }
    hs_vec_sort(&devices, by_total);
    hs_vec_each (next, &devices)
        put_ranking(sheet, next->device);
    hs_sheet_flush(sheet, HS_INDENT);
}

void hs_print_holders(struct hs_sheet *sheet)
{
    const struct hs_view *view = &sheet->view;
    const struct hs_report *report = view->report;
    print_tensor_bytes(sheet);
    if (report->totals.graph_nodes > 0) {
        hs_sheet_heading(sheet, "Graph nodes", hs_count_label(report->totals.graph_nodes).text);
        put_ranking(sheet, hs_graph_measure(view));
        hs_sheet_flush(sheet, HS_INDENT);
    }
    if (report->totals.host_bytes > 0) {
        HS_AUTO_TEXT struct hs_text remark = {0};
        hs_text_printf(
            &remark, "%s of Python objects, arrays and bookkeeping",
            hs_bytes_label(report->totals.host_bytes - HS_MAX(report->totals.native_bytes, 0)).text);
        if (report->totals.native_bytes > 0)
            hs_text_printf(&remark, ", and %s of native blocks (owners found by a scan)",
                           hs_bytes_label(report->totals.native_bytes).text);
        hs_sheet_heading(sheet, "Host bytes", remark.items);
        put_ranking(sheet, hs_host_measure(view));
        hs_sheet_flush(sheet, HS_INDENT);
    }
}
