#include "report/text/sheet.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wchar.h>

#define MOST_COLUMNS 10
#define COLUMN_GAP 2
#define TITLE_WIDTH 16
#define NARROWEST_LINE 40
#define WIDEST_COLUMN 56
#define TONE_MASK 3U

static const char ellipsis[] = "...";

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Steps over one character of valid UTF-8, and gives its width. The process's own locale plays no part. */
static size_t take_character(const char **text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint8_t first = (uint8_t) * (*text)++;
    if (first < 0x80)
        return 1;
    uint32_t code_point = first & (0x3fU >> (1 + (first >= 0xe0) + (first >= 0xf0)));
    while ((**text & 0xc0) == 0x80)
        code_point = code_point << 6 | (*(*text)++ & 0x3f);

    pthread_once(&once, load_utf8_locale);
    locale_t before = uselocale(utf8_locale);
    int width = wcwidth((wchar_t)code_point);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

static size_t width_between(const char *text, const char *end)
{
    size_t width = 0;
    while (text < end)
        width += take_character(&text);
    return width;
}

/* The end of the longest start of `text` that fits in `room` columns. */
static const char *fitting_end(const char *text, size_t room)
{
    const char *next = text;
    for (size_t width = 0; *next && (width += take_character(&next)) <= room;)
        text = next;
    return text;
}

void hs_sheet_deinit(struct hs_sheet *sheet)
{
    hs_vec_deinit(&sheet->cells);
    hs_arena_deinit(&sheet->arena);
}

void hs_sheet_text(struct hs_sheet *sheet, unsigned style, const char *text)
{
    HS_AUTO_TEXT struct hs_text inert = {0};
    if (text)
        hs_text_append_inert(&inert, text, strlen(text), HS_STRING_MOST);
    const char *kept = hs_arena_string(&sheet->arena, hs_text_string(&inert));
    size_t column = HS_MIN(sheet->next_column, MOST_COLUMNS - 1);
    sheet->next_column++;
    hs_vec_push(&sheet->cells,
                (struct hs_cell){kept, width_between(kept, kept + strlen(kept)), column, style});
}

void hs_sheet_cell(struct hs_sheet *sheet, unsigned style, const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    hs_sheet_text(sheet, style, text.items);
}

void hs_sheet_bytes(struct hs_sheet *sheet, int64_t bytes)
{
    hs_sheet_text(sheet, HS_RIGHT, bytes == HS_UNKNOWN ? "?" : hs_bytes_label(bytes).text);
}

void hs_sheet_count(struct hs_sheet *sheet, int64_t count)
{
    hs_sheet_text(sheet, HS_RIGHT, count == HS_UNKNOWN ? "?" : hs_count_label(count).text);
}

void hs_sheet_end_row(struct hs_sheet *sheet)
{
    sheet->next_column = 0;
}

/* Where printing stands in a row. */
struct pen {
    struct hs_sheet *sheet;
    size_t position;
    size_t line_width;
    size_t hang;      /* where the row's further lines start */
    bool has_wrapped; /* on those lines, cells follow each other and ignore the columns */
};

static void new_line(struct pen *pen)
{
    hs_text_append(pen->sheet->out, "\n");
    pen->position = 0;
    pen->has_wrapped = true;
}

static void move_to(struct pen *pen, size_t position)
{
    hs_text_printf(pen->sheet->out, "%*s", (int)(position - pen->position), "");
    pen->position = position;
}

static void put(struct pen *pen, unsigned style, const char *text, const char *end)
{
    static const char *const tones[] = {[HS_BOLD] = "1", [HS_DIM] = "2", [HS_ALERT] = "1;33"};
    const char *tone = style & HS_NAME && !(style & TONE_MASK) ? "36" : tones[style & TONE_MASK];
    if (tone && pen->sheet->view.options->colour)
        hs_text_printf(pen->sheet->out, "\033[%sm%.*s\033[0m", tone, (int)(end - text), text);
    else
        hs_text_append_bytes(pen->sheet->out, text, (size_t)(end - text));
    pen->position += width_between(text, end);
}

/* The end of a path says the most, so it gets most of the room. */
static void put_shortened(struct pen *pen, const struct hs_cell *cell)
{
    size_t room = pen->line_width - pen->position - strlen(ellipsis);
    put(pen, cell->style, cell->text, fitting_end(cell->text, room / 3));
    put(pen, HS_DIM, ellipsis, ellipsis + strlen(ellipsis));
    const char *tail = cell->text;
    for (size_t width = cell->width; width > pen->line_width - pen->position;)
        width -= take_character(&tail);
    put(pen, cell->style, tail, tail + strlen(tail));
}

static void put_wrapped(struct pen *pen, const struct hs_cell *cell)
{
    size_t margin = pen->position;
    for (const char *rest = cell->text;;) {
        const char *end = fitting_end(rest, pen->line_width - margin);
        const char *space = *end ? memrchr(rest, ' ', (size_t)(end - rest) + 1) : NULL;
        if (space && space > rest)
            end = space;
        put(pen, cell->style, rest, end);
        rest = end + strspn(end, " ");
        if (!*rest)
            return;
        new_line(pen);
        move_to(pen, margin);
    }
}

static size_t gap_before(const struct hs_cell *cell)
{
    return cell->style & HS_UNIT ? 1 : COLUMN_GAP;
}

static void put_cell(struct pen *pen, const struct hs_cell *cell, size_t start)
{
    size_t earliest = pen->position ? pen->position + gap_before(cell) : 0;
    start = pen->has_wrapped ? earliest : HS_MAX(start, earliest);
    bool wraps_in_place = !(cell->style & HS_NAME) && start < pen->line_width / 2;
    if (start + cell->width > pen->line_width && start > pen->hang && !wraps_in_place) {
        if (pen->position)
            new_line(pen);
        start = pen->hang;
    }
    move_to(pen, start);
    if (start + cell->width <= pen->line_width)
        put(pen, cell->style, cell->text, cell->text + strlen(cell->text));
    else if (cell->style & HS_NAME)
        put_shortened(pen, cell);
    else
        put_wrapped(pen, cell);
}

struct columns {
    size_t starts[MOST_COLUMNS], widths[MOST_COLUMNS];
    size_t hang;
};

/* An outsized cell pushes its own row's later cells along, and leaves the other rows as they are. */
static struct columns measure_columns(const struct hs_sheet *sheet, size_t indent, size_t line_width)
{
    struct columns columns = {.hang = indent + HS_INDENT};
    size_t gaps[MOST_COLUMNS] = {0};
    size_t name_column = MOST_COLUMNS;
    hs_vec_each (cell, &sheet->cells) {
        size_t widest = HS_MIN(WIDEST_COLUMN, line_width / (cell->style & HS_NAME ? 5 : 10) * 2);
        if (cell->width && cell->column)
            gaps[cell->column] = HS_MAX(gaps[cell->column], gap_before(cell));
        if (!(cell->style & HS_SPAN) && (cell->width <= widest || cell->style & HS_RIGHT || !cell->column))
            columns.widths[cell->column] = HS_MAX(columns.widths[cell->column], cell->width);
        if (cell->style & HS_NAME)
            name_column = HS_MIN(name_column, cell->column);
    }
    size_t position = indent;
    for (size_t column = 0; column < MOST_COLUMNS; column++) {
        columns.starts[column] = position + gaps[column];
        if (columns.widths[column])
            position = columns.starts[column] + columns.widths[column];
        if (column == name_column)
            columns.hang = HS_MIN(columns.starts[column] + HS_INDENT, line_width / 2);
    }
    return columns;
}

void hs_sheet_flush(struct hs_sheet *sheet, size_t indent)
{
    size_t terminal = sheet->view.options->width;
    size_t line_width = terminal ? HS_MAX(terminal, NARROWEST_LINE) : SIZE_MAX / 2;
    struct columns columns = measure_columns(sheet, indent, line_width);
    struct pen pen = {sheet, 0, line_width, columns.hang, false};
    hs_vec_each (cell, &sheet->cells) {
        if (!cell->column && pen.position)
            new_line(&pen);
        pen.has_wrapped &= cell->column != 0;
        size_t start = columns.starts[cell->column];
        if (cell->style & HS_RIGHT)
            start += columns.widths[cell->column] - cell->width;
        if (cell->width)
            put_cell(&pen, cell, start);
    }
    if (pen.position)
        new_line(&pen);
    hs_sheet_end_row(sheet);
    hs_sheet_deinit(sheet);
}

void hs_sheet_paragraph(struct hs_sheet *sheet, size_t indent, unsigned style, const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    hs_sheet_text(sheet, style, text.items);
    hs_sheet_flush(sheet, indent);
}

void hs_sheet_gap(struct hs_sheet *sheet)
{
    if (sheet->out->count && !hs_ends_with(sheet->out->items, "\n\n"))
        hs_text_append(sheet->out, "\n");
}

void hs_sheet_heading(struct hs_sheet *sheet, const char *title, const char *remark)
{
    hs_sheet_gap(sheet);
    hs_sheet_text(sheet, HS_BOLD, title);
    if (sheet->cells.count)
        sheet->cells.items->width = HS_MAX(sheet->cells.items->width, TITLE_WIDTH);
    hs_sheet_text(sheet, HS_PLAIN, remark);
    hs_sheet_flush(sheet, 0);
}

void hs_phrase(struct hs_text *list, const char *format, ...)
{
    if (list->count)
        hs_text_append(list, ", ");
    HS_TEXT_PRINTF_REST(list, format);
}

const char *hs_plural(int64_t count)
{
    return count == 1 || count == -1 ? "" : "s";
}

void hs_phrase_count(struct hs_text *list, int64_t count, const char *noun)
{
    hs_phrase(list, "%s %s%s", hs_count_label(count).text, noun, hs_plural(count));
}
