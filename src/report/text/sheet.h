/*
 * Lays text out for a terminal: cells gather in rows, and a flush prints them as one aligned table. A
 * paragraph is a row of one cell. Columns count display width, and a cell that does not fit its line moves
 * down to the next. Every cell is made inert, so the only escapes in the output are the styles.
 */
#pragma once

#include "base/units.h"
#include "report/view.h"

/* A cell's style is one of the first four, with any of the others. */
enum hs_style {
    HS_PLAIN = 0,
    HS_BOLD = 1,
    HS_DIM = 2,
    HS_ALERT = 3,
    HS_RIGHT = 4, /* a figure: aligned right */
    HS_NAME = 8,  /* a path: never broken, and shortened only if no line can hold it */
    HS_UNIT = 16, /* follows the figure before it after a single space */
    HS_SPAN = 32, /* may run over the columns to its right, and does not widen its own */
};

struct hs_cell {
    const char *text;
    size_t width, column;
    unsigned style;
};

struct hs_sheet {
    struct hs_view view;
    struct hs_text *out;
    HS_VEC(struct hs_cell) cells;
    size_t next_column;
    struct hs_arena arena; /* holds the cells' text until the flush */
};

void hs_sheet_deinit(struct hs_sheet *sheet);

void hs_sheet_cell(struct hs_sheet *sheet, unsigned style, const char *format, ...) HS_PRINTF(3, 4);
/* `text` may be NULL, for an empty cell. */
void hs_sheet_text(struct hs_sheet *sheet, unsigned style, const char *text);
/* These print "?" for HS_UNKNOWN. */
void hs_sheet_bytes(struct hs_sheet *sheet, int64_t bytes);
void hs_sheet_count(struct hs_sheet *sheet, int64_t count);
void hs_sheet_end_row(struct hs_sheet *sheet);
void hs_sheet_flush(struct hs_sheet *sheet, size_t indent);

void hs_sheet_paragraph(struct hs_sheet *sheet, size_t indent, unsigned style, const char *format, ...)
    HS_PRINTF(4, 5);
/* An empty line, unless there is one or nothing has been printed. */
void hs_sheet_gap(struct hs_sheet *sheet);
/* A gap, and a section's title with a few words beside it. */
void hs_sheet_heading(struct hs_sheet *sheet, const char *title, const char *remark);

/* Appends a phrase to a list, after a comma if it is not the first. */
void hs_phrase(struct hs_text *list, const char *format, ...) HS_PRINTF(2, 3);
/* "1 tensor", "2,000 tensors". */
void hs_phrase_count(struct hs_text *list, int64_t count, const char *noun);
const char *hs_plural(int64_t count);

#define HS_INDENT 2
