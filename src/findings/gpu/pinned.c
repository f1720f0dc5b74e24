/* The rule on torch's cache of pinned host memory, which never shrinks by itself. */
#include "findings/gpu/shortage.h"

/* Less than this is a few batches. */
#define NOTABLE_BYTES HS_MEBIBYTES(256)
/* And it must be this share of resident memory. */
#define NOTABLE_SHARE_OF_RSS 0.2
/* Batches of one shape use one or two sizes, and take every block again. Varying ones leave some of each. */
#define MANY_SIZES 3
/* A size counts if it has this share of the cache. */
#define NOTABLE_SHARE_OF_CACHE 0.05

void hs_rule_pinned_cache(struct hs_judge *judge)
{
    const struct hs_report *report = judge->report;
    const struct hs_pinned_memory *pinned = report->gpu_memory ? report->gpu_memory->pinned : NULL;
    int64_t cached = pinned ? pinned->reserved - pinned->allocated : 0;
    if (cached < NOTABLE_BYTES)
        return;
    int sizes = 0;
    for (size_t index = 0; index < HS_COUNT(pinned->cached_by_size); index++)
        sizes += (double)pinned->cached_by_size[index] >= NOTABLE_SHARE_OF_CACHE * (double)cached;
    const char *seen = hs_arena_printf(
        &judge->report->arena, "torch keeps %s of pinned host memory that no tensor uses, beside %s in use.",
        hs_bytes_label(cached).text, hs_bytes_label(pinned->allocated).text);
    bool is_host_full = report->process.trigger && !report->gpu_memory->failure;
    if ((double)cached < NOTABLE_SHARE_OF_RSS * (double)report->memory.rss)
        hs_excuse(judge, NULL, "%s That is a small part of resident memory.", seen);
    else if (sizes < MANY_SIZES && !is_host_full)
        hs_excuse(judge, NULL,
                  "%s Its blocks are of one or two sizes, so the next batches may take them again.", seen);
    else
        hs_accuse(
            judge, NULL, cached,
            "Pad batches to one shape, lower prefetch_factor, or pass pin_memory=False. From torch 2.5, "
            "torch._C._host_emptyCache() gives the memory back.",
            "%s It rounds each pin_memory() up to a power of two, and keeps every block for the next "
            "request of that size.",
            seen);
}
