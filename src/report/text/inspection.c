/* One holder in detail: the answer to `show` and `why`. */
#include <inttypes.h>
#include <string.h>

#include "report/text/sections.h"

#define FEWEST_PARTS 3

static size_t rows_shown(const struct hs_sheet *sheet, size_t count)
{
    return sheet->view.options->top ? HS_MIN(count, sheet->view.options->top) : count;
}

static void print_subtotal(struct hs_sheet *sheet, const struct hs_subtotal *subtotal)
{
    hs_sheet_bytes(sheet, subtotal->bytes);
    hs_sheet_count(sheet, subtotal->count);
    hs_sheet_text(sheet, HS_UNIT | HS_DIM, "x");
    hs_sheet_text(sheet, HS_UNIT, subtotal->name);
    hs_sheet_end_row(sheet);
}

/* What is cut is summed in a last row, which may well be the largest: every batch can have its own shape. */
static void print_subtotals(struct hs_sheet *sheet, const char *title, const char *remark,
                            const hs_subtotals *subtotals)
{
    if (!subtotals->count)
        return;
    hs_sheet_heading(sheet, title, remark);
    struct hs_subtotal rest = {.name = HS_OTHERS};
    for (size_t index = 0; index < subtotals->count; index++) {
        const struct hs_subtotal *subtotal = &subtotals->items[index];
        if (index < rows_shown(sheet, subtotals->count)) {
            print_subtotal(sheet, subtotal);
        } else {
            rest.count += subtotal->count;
            rest.bytes += subtotal->bytes;
        }
    }
    if (rest.count)
        print_subtotal(sheet, &rest);
    hs_sheet_flush(sheet, HS_INDENT);
}

static void print_children(struct hs_sheet *sheet, const struct hs_contents *contents)
{
    if (!contents->children.count)
        return;
    int64_t whole = hs_view_bytes(&sheet->view, &sheet->view.report->inspection->subject.usage);
    hs_sheet_heading(sheet, "Largest parts", NULL);
    for (size_t index = 0; index < rows_shown(sheet, contents->children.count); index++) {
        const struct hs_retained_child *child = &contents->children.items[index];
        if (index >= FEWEST_PARTS &&
            hs_is_negligible(&sheet->view, hs_view_bytes(&sheet->view, &child->usage), whole))
            break;
        HS_AUTO_TEXT struct hs_text usage = {0};
        hs_phrase_usage(&sheet->view, &child->usage, false, &usage);
        hs_sheet_bytes(sheet, hs_view_bytes(&sheet->view, &child->usage));
        hs_sheet_text(sheet, HS_NAME, child->path);
        hs_sheet_text(sheet, HS_PLAIN, child->type);
        hs_sheet_text(sheet, HS_DIM, usage.items);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

static const char *explain_root(const char *root)
{
    static const char *const explanations[][2] = {
        {"module", "from a module"},
        {"frame", "from a running function"},
        {"interpreter", "from the interpreter"},
        {"native", "from C or C++ code"},
        {"garbage", "in a cycle that nothing else reaches"},
    };
    for (size_t index = 0; root && index < HS_COUNT(explanations); index++)
        if (strcmp(root, explanations[index][0]) == 0)
            return explanations[index][1];
    return root;
}

static void print_chains(struct hs_sheet *sheet, const struct hs_contents *contents)
{
    if (!contents->kept_by.count)
        return;
    hs_sheet_heading(sheet, "Kept alive by", NULL);
    hs_vec_each (chain, &contents->kept_by) {
        HS_AUTO_TEXT struct hs_text path = {0};
        HS_AUTO_TEXT struct hs_text types = {0};
        hs_vec_each (step, &chain->steps) {
            hs_text_append(&path, step->step.text);
            if (step->type && *step->type)
                hs_text_printf(&types, "%s%s", types.count ? " > " : "", step->type);
        }
        hs_sheet_text(sheet, HS_NAME, path.items);
        hs_sheet_text(sheet, HS_SPAN, explain_root(chain->root));
        hs_sheet_text(sheet, HS_DIM, types.items);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

static void print_subject(struct hs_sheet *sheet, const struct hs_inspection *inspection)
{
    const struct hs_holder *subject = &inspection->subject;
    hs_sheet_gap(sheet);
    hs_sheet_text(sheet, HS_BOLD | HS_NAME | HS_SPAN, subject->path);
    hs_describe_holder(sheet, subject);
    hs_sheet_text(sheet, HS_DIM, subject->location);
    if (inspection->address)
        hs_sheet_cell(sheet, HS_DIM, "at %#" PRIx64, inspection->address);
    hs_sheet_flush(sheet, 0);

    HS_AUTO_TEXT struct hs_text list = {0};
    if (subject->tensors > 0)
        hs_phrase_count(&list, subject->tensors, "tensor");
    hs_phrase_usage(&sheet->view, &subject->usage, false, &list);
    if (list.count)
        hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN, "Keeps %s.", list.items);
    hs_text_truncate(&list, 0);
    hs_vec_each (owner, &subject->also_held_by)
        hs_phrase(&list, "%s", *owner);
    if (list.count)
        hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN, "Also held by %s%s.", list.items,
                           subject->has_more_owners ? " and more" : "");
}

void hs_print_inspection(struct hs_sheet *sheet)
{
    const struct hs_inspection *inspection = sheet->view.report->inspection;
    const struct hs_contents *contents = inspection->subject.contents;
    print_subject(sheet, inspection);
    hs_print_layers(sheet);
    if (!contents)
        return;
    if (inspection->is_why)
        print_chains(sheet, contents);
    print_subtotals(sheet, "Tensors", "by shape", &contents->tensors);
    print_subtotals(sheet, "Graph nodes", "by kind", &contents->graph_nodes);
    print_subtotals(sheet, "Saved tensors", "by the operation that saved them for backward",
                    &contents->saved_in_words);
    print_subtotals(sheet, "Python objects", "by type", &contents->types);
    print_subtotals(sheet, "Native blocks", "by type; found by scanning for pointers", &contents->native);
    print_children(sheet, contents);
    if (!inspection->is_why)
        print_chains(sheet, contents);
}
