/* The sections of the text report. Each prints nothing when it has nothing to say. */
#pragma once

#include "report/text/sheet.h"

/* opening.c */
void hs_print_partial_notice(struct hs_sheet *sheet);
void hs_print_process(struct hs_sheet *sheet);
void hs_print_ending(struct hs_sheet *sheet);
void hs_print_finding(struct hs_sheet *sheet, const struct hs_finding *finding);
void hs_print_findings(struct hs_sheet *sheet);

/* holders.c */
void hs_print_holders(struct hs_sheet *sheet);
/* Two cells: "list of 1,000", and what is in it. */
void hs_describe_holder(struct hs_sheet *sheet, const struct hs_holder *row);
/* "3.9 GiB cpu, 400 graph nodes, 12 KiB host", each with a sign if `is_change`. */
void hs_phrase_usage(const struct hs_view *view, const struct hs_usage *usage, bool is_change,
                     struct hs_text *list);
/* Whether a row of `amount` would only be noise beside `total`. The more rows are asked for, the fewer are.
 */
bool hs_is_negligible(const struct hs_view *view, int64_t amount, int64_t total);
/* The row with the most bytes, or NULL. What a library keeps for itself is the same in every job, and is left
 * out. */
const struct hs_holder *hs_largest_row(const struct hs_view *view, const hs_holder_list *rows);

/* growth.c */
void hs_print_growth(struct hs_sheet *sheet);

/* layers.c */
void hs_print_peak(struct hs_sheet *sheet);
void hs_print_layers(struct hs_sheet *sheet);

/* memory.c */
void hs_print_resident_memory(struct hs_sheet *sheet);
void hs_print_resources(struct hs_sheet *sheet);
void hs_print_children(struct hs_sheet *sheet);
/* Two cells: the bytes, and their percentage of `whole` if that is known. */
void hs_put_share(struct hs_sheet *sheet, int64_t bytes, int64_t whole);

/* gpu.c */
void hs_print_gpus(struct hs_sheet *sheet);

/* stacks.c */
void hs_print_stacks(struct hs_sheet *sheet);

/* inspection.c */
void hs_print_inspection(struct hs_sheet *sheet);

/* ranks.c */
void hs_print_ranks(struct hs_sheet *sheet, const struct hs_job_report *job);
