/* Where each GPU's memory goes, and torch's pinned host memory. */
#include <inttypes.h>

#include "analysis/gpu/gpu_memory.h"
#include "report/text/sections.h"

struct row {
    int part;
    int64_t bytes;
};

static int by_bytes(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : HS_ORDER(a->part, b->part);
}

static void describe_part(const struct hs_gpu *gpu, int part, struct hs_text *remark)
{
    const struct hs_gpu_holding *largest = NULL;
    hs_vec_each (holding, &gpu->holdings)
        if (part < HS_TENSOR_ROLES && holding->roles.of[part] > (largest ? largest->roles.of[part] : 0))
            largest = holding;
    if (largest && largest->roles.of[part] == gpu->parts[part])
        hs_phrase(remark, "%s", largest->holder->path);
    else if (largest)
        hs_phrase(remark, "%s in %s", hs_bytes_label(largest->roles.of[part]).text, largest->holder->path);
    if (part == HS_GPU_CACHED && gpu->allocator && !gpu->parts[HS_GPU_PRIVATE_CACHED])
        hs_phrase(remark, "the largest piece is %s", hs_bytes_label(gpu->allocator->largest_free_block).text);
    hs_vec_each (neighbour, &gpu->neighbours)
        if (part == HS_GPU_OTHER_PROCESSES)
            hs_phrase(remark, "pid %" PRId64 " %s", neighbour->pid, hs_bytes_label(neighbour->bytes).text);
}

static void print_parts(struct hs_sheet *sheet, const struct hs_gpu *gpu)
{
    struct row rows[HS_GPU_PARTS];
    int64_t used = 0;
    for (int part = 0; part < HS_GPU_PARTS; part++) {
        rows[part] = (struct row){part, HS_MAX(gpu->parts[part], 0)};
        used += part < HS_GPU_OTHER_PROCESSES ? rows[part].bytes : 0;
    }
    qsort(rows, HS_GPU_FREE, sizeof(*rows), by_bytes);
    int64_t small_bytes = 0;
    HS_AUTO_TEXT struct hs_text small_titles = {0};
    for (const struct row *row = rows; row < rows + HS_GPU_PARTS; row++) {
        HS_AUTO_TEXT struct hs_text remark = {0};
        if (row->part == HS_GPU_FREE && small_bytes) {
            hs_put_share(sheet, small_bytes, gpu->total_bytes);
            hs_sheet_text(sheet, HS_DIM | HS_SPAN, small_titles.items);
            hs_sheet_end_row(sheet);
        }
        if (!row->bytes)
            continue;
        if (row->part != HS_GPU_FREE && hs_is_negligible(&sheet->view, row->bytes, used)) {
            small_bytes += row->bytes;
            hs_phrase(&small_titles, "%s", hs_gpu_part_title(row->part));
            continue;
        }
        describe_part(gpu, row->part, &remark);
        hs_put_share(sheet, row->bytes, gpu->total_bytes);
        hs_sheet_text(sheet, HS_PLAIN, hs_gpu_part_title(row->part));
        hs_sheet_text(sheet, HS_DIM, remark.items);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

static void print_allocator(struct hs_sheet *sheet, const struct hs_cuda_figures *figures)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_text_printf(&text, "torch has reserved %s in %s segment%s, and allocated %s (at its peak, %s).",
                   hs_bytes_label(figures->reserved).text, hs_count_label(figures->segments).text,
                   hs_plural(figures->segments), hs_bytes_label(figures->allocated).text,
                   hs_bytes_label(figures->peak_allocated).text);
    if (figures->retries > 0 || figures->ooms > 0)
        hs_text_printf(&text, " It has flushed its cache %s time%s, and failed %s request%s.",
                       hs_count_label(figures->retries).text, hs_plural(figures->retries),
                       hs_count_label(figures->ooms).text, hs_plural(figures->ooms));
    hs_sheet_paragraph(sheet, HS_INDENT, HS_DIM, "%s", hs_text_string(&text));
}

static void print_gpu(struct hs_sheet *sheet, const struct hs_gpu *gpu)
{
    HS_AUTO_TEXT struct hs_text remark = {0};
    hs_phrase(&remark, "%s", gpu->device);
    if (gpu->total_bytes != HS_UNKNOWN)
        hs_text_printf(&remark, " has %s", hs_bytes_label(gpu->total_bytes).text);
    if (gpu->process_bytes != HS_UNKNOWN)
        hs_text_printf(&remark, "; nvidia-smi shows %s for this process",
                       hs_bytes_label(gpu->process_bytes).text);
    hs_sheet_heading(sheet, "GPU memory", remark.items);
    print_parts(sheet, gpu);
    if (gpu->allocator)
        print_allocator(sheet, gpu->allocator);
    if (gpu->foreign_tensor_bytes > 0)
        hs_sheet_paragraph(sheet, HS_INDENT, HS_DIM,
                           "Another %s of tensors is in memory that another library or process has lent.",
                           hs_bytes_label(gpu->foreign_tensor_bytes).text);
    if (gpu->unread)
        hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN, "%s", gpu->unread);
}

void hs_print_gpus(struct hs_sheet *sheet)
{
    const struct hs_gpu_memory *memory = sheet->view.report->gpu_memory;
    if (!memory)
        return;
    hs_vec_each (gpu, &memory->gpus)
        if (hs_view_shows_device(&sheet->view, gpu->device))
            print_gpu(sheet, gpu);
    if (memory->failure) {
        hs_sheet_gap(sheet);
        hs_sheet_paragraph(sheet, 0, HS_DIM, "%s", sheet->view.report->process.trigger);
    }
    if (!memory->pinned)
        return;
    HS_AUTO_TEXT struct hs_text remark = {0};
    hs_text_printf(&remark, "%s of the host's: %s in use, %s cached by torch",
                   hs_bytes_label(memory->pinned->reserved).text,
                   hs_bytes_label(memory->pinned->allocated).text,
                   hs_bytes_label(memory->pinned->reserved - memory->pinned->allocated).text);
    hs_sheet_heading(sheet, "Pinned memory", remark.items);
}
