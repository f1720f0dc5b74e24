/* Memory as the system sees it: its resident parts, and the process tree. */
#include <inttypes.h>
#include <string.h>

#include "report/text/sections.h"

#define GROUPS_NAMED 2
/* A group is named if it is at least this part of resident memory. */
#define GROUP_PARTS 100
#define DEEPEST_INDENT 8
#define SMALLEST_RESOURCE ((int64_t)HS_MIB)

void hs_put_share(struct hs_sheet *sheet, int64_t bytes, int64_t whole)
{
    double percent = whole > 0 ? 100 * (double)bytes / (double)whole : 0;
    hs_sheet_bytes(sheet, bytes);
    if (whole <= 0)
        hs_sheet_text(sheet, HS_RIGHT, NULL);
    else if (percent < 0.5)
        hs_sheet_text(sheet, HS_RIGHT, "<1%");
    else
        hs_sheet_cell(sheet, HS_RIGHT, "%.0f%%", percent);
}

static void put_part(struct hs_sheet *sheet, const struct hs_resident_part *part, int64_t rss)
{
    HS_AUTO_TEXT struct hs_text groups = {0};
    for (size_t index = 0; index < HS_MIN(part->groups.count, GROUPS_NAMED); index++) {
        const struct hs_subtotal *group = &part->groups.items[index];
        if (group->bytes >= HS_MAX(rss, part->bytes) / GROUP_PARTS)
            hs_phrase(&groups, "%s %s", group->name, hs_bytes_label(group->bytes).text);
    }
    hs_put_share(sheet, part->bytes, rss);
    hs_sheet_text(sheet, HS_PLAIN, part->title);
    hs_sheet_text(sheet, HS_DIM, groups.items);
    hs_sheet_end_row(sheet);
}

static int by_bytes(const void *left, const void *right)
{
    const struct hs_resident_part *a = left;
    const struct hs_resident_part *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : strcmp(a->key, b->key);
}

static void print_resident_heading(struct hs_sheet *sheet, const struct hs_resident_memory *memory)
{
    HS_AUTO_TEXT struct hs_text remark = {0};
    hs_phrase(&remark, "%s", hs_bytes_label(memory->rss).text);
    if (memory->swap > 0)
        hs_phrase(&remark, "and %s in swap", hs_bytes_label(memory->swap).text);
    if (memory->allocator && strcmp(memory->allocator, "glibc") != 0)
        hs_phrase(&remark, "under %s", memory->allocator);
    if (memory->limit > 0)
        hs_text_printf(&remark, "; the limit is %s", hs_bytes_label(memory->limit).text);
    if (memory->limit > 0 && memory->limit_used >= 0)
        hs_phrase(&remark, "of which all processes use %.0f%%",
                  100 * (double)memory->limit_used / (double)memory->limit);
    hs_sheet_heading(sheet, "Resident memory", remark.items);
}

void hs_print_resident_memory(struct hs_sheet *sheet)
{
    const struct hs_resident_memory *memory = &sheet->view.report->memory;

    HS_AUTO_VEC HS_VEC(struct hs_resident_part) parts = {0};
    hs_vec_each (part, &memory->parts)
        if (part->bytes > 0)
            hs_vec_push(&parts, *part);
    hs_vec_sort(&parts, by_bytes);
    if (memory->rss != HS_UNKNOWN)
        print_resident_heading(sheet, memory);
    else if (parts.count)
        hs_sheet_heading(sheet, "Memory", "as allocated: this source does not tell what was resident");
    int64_t rss = HS_MAX(memory->rss, 0);

    int64_t small_bytes = 0;
    HS_AUTO_TEXT struct hs_text small_titles = {0};
    hs_vec_each (part, &parts) {
        if (strcmp(part->key, "unattributed") != 0 && hs_is_negligible(&sheet->view, part->bytes, rss)) {
            small_bytes += part->bytes;
            hs_phrase(&small_titles, "%s", part->title);
        } else {
            put_part(sheet, part, rss);
        }
    }
    if (small_bytes) {
        hs_put_share(sheet, small_bytes, rss);
        hs_sheet_text(sheet, HS_DIM | HS_SPAN, small_titles.items);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

void hs_print_resources(struct hs_sheet *sheet)
{
    static const char *const titles[HS_RESOURCE_KINDS][2] = {
        {"deleted file in RAM", "deleted files in RAM"},
        {"deleted file on disk", "deleted files on disk"},
        {"child process", "child processes"},
        {"thread's stack", "threads' stacks"}};
    const struct hs_report *report = sheet->view.report;
    size_t shown = 0;
    hs_vec_each (row, &report->resources) {
        /* The table of child processes has those that no variable keeps. */
        if (row->bytes < SMALLEST_RESOURCE || (row->kind >= HS_RESOURCE_WORKERS && !row->owner))
            continue;
        if (!shown++)
            hs_sheet_heading(sheet, "Outside the heap", NULL);
        hs_sheet_bytes(sheet, row->bytes);
        hs_sheet_text(sheet, row->owner ? HS_NAME : HS_DIM,
                      row->owner ? row->owner->path : "no Python object");
        hs_sheet_cell(sheet, HS_PLAIN, "%s %s", hs_count_label(row->count).text,
                      titles[row->kind][row->count != 1]);
        hs_sheet_text(sheet, HS_DIM, row->example);
        hs_sheet_end_row(sheet);
        if (shown == sheet->view.options->top)
            break;
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

static int depth_of(const struct hs_report *report, const struct hs_child_row *child)
{
    int depth = 0;
    for (size_t index = (size_t)(child - report->children.items); index-- > 0 && depth < DEEPEST_INDENT;) {
        if (report->children.items[index].pid == child->parent) {
            child = &report->children.items[index];
            depth++;
        }
    }
    return depth;
}

static void put_child(struct hs_sheet *sheet, const struct hs_child_row *child)
{
    hs_sheet_cell(sheet, HS_RIGHT, "%" PRId64, child->pid);
    hs_sheet_bytes(sheet, child->rss);
    hs_sheet_bytes(sheet, child->pss);
    hs_sheet_bytes(sheet, child->uss);
    hs_sheet_cell(sheet, HS_PLAIN, "%*s%s", depth_of(sheet->view.report, child) * HS_INDENT, "",
                  child->name ? child->name : "");
    if (child->copied_bytes > 0)
        hs_sheet_cell(sheet, HS_DIM, "%s copied from the parent", hs_bytes_label(child->copied_bytes).text);
    hs_sheet_end_row(sheet);
}

void hs_print_children(struct hs_sheet *sheet)
{
    static const char *const titles[] = {"pid", "RSS", "PSS", "USS"};
    const struct hs_report *report = sheet->view.report;
    size_t count = report->children.count;
    if (!count)
        return;
    HS_AUTO_TEXT struct hs_text remark = {0};
    hs_phrase(&remark, "%zu", count);
    if (report->memory.job_bytes != HS_UNKNOWN)
        hs_text_printf(&remark, "; the whole job really uses %s (its total PSS)",
                       hs_bytes_label(report->memory.job_bytes).text);
    hs_sheet_heading(sheet, "Child processes", remark.items);
    for (size_t index = 0; index < HS_COUNT(titles); index++)
        hs_sheet_text(sheet, HS_DIM | HS_RIGHT, titles[index]);
    hs_sheet_end_row(sheet);
    size_t shown = sheet->view.options->top ? HS_MIN(count, sheet->view.options->top) : count;
    for (size_t index = 0; index < shown; index++)
        put_child(sheet, &report->children.items[index]);
    if (shown < count)
        hs_sheet_cell(sheet, HS_DIM | HS_SPAN, "and %zu more", count - shown);
    hs_sheet_flush(sheet, HS_INDENT);
}
