/* What changed between the looks. */
#include <math.h>

#include "report/text/sections.h"

/* Any running program moves this much; such a row is shown only if its graph or its trend speaks for it. */
#define NOISE_BYTES (64 * (int64_t)HS_KIB)
#define PART_NOISE_BYTES ((int64_t)HS_MIB)
/* Two looks give a difference; a trend takes more. */
#define LOOKS_FOR_TREND 3

static const char *sign_of(int64_t change)
{
    return change > 0 ? "+" : "";
}

static void put_rate(struct hs_sheet *sheet, double bytes_per_second)
{
    bool is_rate = fabs(bytes_per_second) >= 1 && fabs(bytes_per_second) < (double)INT64_MAX;
    if (is_rate)
        hs_sheet_cell(sheet, HS_RIGHT, "%s/s", hs_bytes_label((int64_t)bytes_per_second).text);
    else
        hs_sheet_text(sheet, HS_RIGHT, NULL);
}

static void put_row(struct hs_sheet *sheet, const struct hs_ranked *change)
{
    const struct hs_holder *row = change->row;
    HS_AUTO_TEXT struct hs_text details = {0};
    if (row->length && row->length != HS_UNKNOWN)
        hs_phrase(&details, "%s%s item%s", sign_of(row->length), hs_count_label(row->length).text,
                  hs_plural(row->length));
    hs_phrase_usage(&sheet->view, &row->usage, true, &details);

    hs_sheet_cell(sheet, HS_RIGHT, "%s%s", sign_of(change->amount), hs_bytes_label(change->amount).text);
    put_rate(sheet, hs_view_tensor_rate(&sheet->view, row) + row->per_second.host_bytes);
    hs_sheet_text(sheet, HS_NAME, row->path);
    hs_sheet_text(sheet, HS_PLAIN, row->type);
    if (sheet->view.report->growth->looks >= LOOKS_FOR_TREND && change->amount > 0)
        hs_sheet_text(sheet, row->is_steady ? HS_ALERT : HS_DIM, row->is_steady ? "steady" : "not steady");
    else
        hs_sheet_text(sheet, HS_PLAIN, NULL);
    hs_sheet_text(sheet, HS_SPAN, details.items);
    hs_sheet_end_row(sheet);
}

static bool is_noise(const struct hs_view *view, const struct hs_ranked *change, int64_t largest)
{
    const struct hs_holder *row = change->row;
    if (!view->options->top || row->is_steady || hs_view_amount(view, &row->usage, hs_graph_measure(view)))
        return false;
    return llabs(change->amount) < NOISE_BYTES || hs_is_negligible(view, change->amount, largest);
}

static void print_rows(struct hs_sheet *sheet, const hs_holder_list *rows)
{
    const struct hs_view *view = &sheet->view;
    HS_AUTO_VEC hs_ranking changes = {0};
    hs_view_choose(view, rows, &changes);
    int64_t rest = 0;
    hs_vec_each (row, rows)
        rest += hs_view_bytes(view, &row->usage);

    size_t shown = 0;
    /* Trends come before swings, however large the swings are. */
    for (int wants_steady = 1; wants_steady >= 0; wants_steady--) {
        hs_vec_each (change, &changes) {
            bool is_full = view->options->top && shown == view->options->top;
            if (is_full || change->row->is_steady != wants_steady ||
                is_noise(view, change, changes.items->amount))
                continue;
            put_row(sheet, change);
            rest -= change->amount;
            shown++;
        }
    }
    if (shown && llabs(rest) >= NOISE_BYTES) {
        hs_sheet_cell(sheet, HS_RIGHT, "%s%s", sign_of(rest), hs_bytes_label(rest).text);
        hs_sheet_text(sheet, HS_RIGHT, NULL);
        hs_sheet_text(sheet, HS_DIM | HS_SPAN, "in other holders");
    } else if (!shown) {
        hs_sheet_cell(sheet, HS_SPAN, "No holder changed by %s or more.", hs_bytes_label(NOISE_BYTES).text);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

static void print_resident_change(struct hs_sheet *sheet, const struct hs_growth *growth)
{
    HS_AUTO_TEXT struct hs_text parts = {0};
    hs_vec_each (part, &growth->parts)
        if (part->bytes != HS_UNKNOWN && llabs(part->bytes) >= PART_NOISE_BYTES)
            hs_phrase(&parts, "%s%s %s", sign_of(part->bytes), hs_bytes_label(part->bytes).text, part->title);
    if (parts.count)
        hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN, "Resident memory by part: %s.", parts.items);
}

void hs_print_growth(struct hs_sheet *sheet)
{
    const struct hs_growth *growth = sheet->view.report->growth;
    if (!growth)
        return;
    HS_AUTO_TEXT struct hs_text remark = {0};
    hs_phrase_count(&remark, growth->looks, "look");
    if (growth->seconds > 0)
        hs_text_printf(&remark, " in %s", hs_duration_label(growth->seconds).text);
    if (growth->rss_change != HS_UNKNOWN)
        hs_phrase(&remark, "resident memory %s%s", sign_of(growth->rss_change),
                  hs_bytes_label(growth->rss_change).text);
    hs_sheet_heading(sheet, "Growth", remark.items);
    print_rows(sheet, &growth->rows);
    print_resident_change(sheet, growth);
}
