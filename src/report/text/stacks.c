/* Where each thread was. */
#include <inttypes.h>

#include "report/text/sections.h"

/* Of a deep stack, the user's code is at the start and the failure at the end. */
#define OUTER_FRAMES 5
#define INNER_FRAMES 10

static void print_stack(struct hs_sheet *sheet, const struct hs_stack *stack)
{
    HS_AUTO_TEXT struct hs_text title = {0};
    if (stack->thread_id > 0)
        hs_text_printf(&title, " %" PRId64, stack->thread_id);
    if (stack->name)
        hs_text_printf(&title, " (%s)", stack->name);
    hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN, "Thread%s", hs_text_string(&title));

    size_t count = stack->frames.count;
    for (size_t index = 0; index < count; index++) {
        if (sheet->view.options->top && index == OUTER_FRAMES && count > OUTER_FRAMES + INNER_FRAMES + 1) {
            hs_sheet_cell(sheet, HS_DIM | HS_SPAN, "... %zu more frames",
                          count - OUTER_FRAMES - INNER_FRAMES);
            hs_sheet_end_row(sheet);
            index = count - INNER_FRAMES;
        }
        const struct hs_stack_frame *frame = &stack->frames.items[index];
        hs_sheet_text(sheet, HS_NAME, frame->function);
        if (frame->line > 0)
            hs_sheet_cell(sheet, HS_DIM | HS_NAME, "%s:%d", frame->file, frame->line);
        else
            hs_sheet_text(sheet, HS_DIM | HS_NAME, frame->file);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_text(sheet, HS_ALERT | HS_SPAN, stack->exception);
    hs_sheet_flush(sheet, HS_INDENT + HS_INDENT);
}

void hs_print_stacks(struct hs_sheet *sheet)
{
    size_t top = sheet->view.options->top;
    size_t seen = 0;
    for (int wants_exception = 1; wants_exception >= 0; wants_exception--) {
        hs_vec_each (stack, &sheet->view.report->stacks) {
            if ((stack->exception != NULL) != wants_exception || (!stack->exception && !stack->frames.count))
                continue;
            if (!seen++)
                hs_sheet_heading(sheet, "Python stacks", "most recent call last");
            if (!top || seen <= top)
                print_stack(sheet, stack);
        }
    }
    if (top && seen > top)
        hs_sheet_paragraph(sheet, HS_INDENT, HS_DIM, "and %zu more", seen - top);
}
