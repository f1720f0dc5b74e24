#include "capture/snapshot/plain.h"

#include "base/parallel.h"
#include "base/ranges.h"
#include "capture/globals.h"

/* Checking anything smaller takes about as long as copying it. */
#define SMALLEST_BLOCK (256 * HS_KIB)
/* A smaller block of zeros may well be a hash table that is empty just now. */
#define SMALLEST_SPARSE_BLOCK (4 * HS_MIB)
/* An object's header, or a link to the next block, lies this near an end. */
#define END_BYTES HS_KIB
#define BYTES_PER_SAMPLE (256 * HS_KIB)
#define WINDOW_BYTES (64 * HS_KIB)

enum {
    /* The first quarter of a dict's table is small integers, so the samples must reach past that. */
    FEWEST_SAMPLES = 8,
    MOST_SAMPLES = 32,
    FEWEST_SAMPLES_IN_PAUSE = 2,
    MOST_SAMPLES_IN_PAUSE = 8,
};

enum content {
    CONTENT_DATA,
    CONTENT_SPARSE, /* mostly zeros, so a sample says little about the rest */
    CONTENT_POINTERS,
};

struct sieve {
    const struct hs_plain_search *search;
    hs_ranges mapped;
    hs_ranges *blocks;     /* a block that fails is made empty */
    const hs_ranges *live; /* NULL while the process runs */
};

static struct hs_range inside(struct hs_range block, uint64_t page_size)
{
    return hs_range_whole_pages((struct hs_range){block.start + END_BYTES, block.end - END_BYTES}, page_size);
}

/* What cannot be read counts as pointers. */
static enum content content_of(const struct sieve *sieve, hs_addr start, size_t size)
{
    uint8_t bytes[WINDOW_BYTES];
    if (hs_remote_read(sieve->search->remote, start, bytes, size) != size)
        return CONTENT_POINTERS;
    for (size_t offset = 0; offset < size; offset += HS_GRANULE)
        if (hs_granule_points_into(bytes + offset, &sieve->mapped))
            return CONTENT_POINTERS;
    /* A table marks its empty slots with zeros, or with -1. */
    size_t empty = 0;
    for (size_t offset = 0; offset < HS_GRANULE; offset += sizeof(uint64_t))
        empty += hs_word(bytes, offset) + 1 <= 1;
    return empty >= HS_GRANULE / sizeof(uint64_t) / 4 ? CONTENT_SPARSE : CONTENT_DATA;
}

static size_t first_written(const struct sieve *sieve, hs_addr address)
{
    const hs_ranges *written = sieve->search->written;
    return hs_range_search(written->items, written->count, sizeof(*written->items), 0, address);
}

/* The first sample is at the start, where an array that is filling has its first items. */
static enum content sample(const struct sieve *sieve, struct hs_range range, uint64_t fewest, uint64_t most)
{
    const hs_ranges *written = sieve->search->written;
    uint64_t count = HS_MIN(HS_MAX(hs_range_size(range) / BYTES_PER_SAMPLE, fewest), most);
    uint64_t step = hs_align_up(hs_range_size(range) / count + 1, HS_GRANULE);
    enum content worst = CONTENT_DATA;
    for (hs_addr at = range.start; at < range.end && worst != CONTENT_POINTERS; at += step) {
        size_t index = first_written(sieve, at);
        at = index < written->count ? HS_MAX(at, written->items[index].start) : range.end;
        enum content content = at < range.end ? content_of(sieve, at, HS_GRANULE) : CONTENT_DATA;
        worst = HS_MAX(worst, content);
    }
    return worst;
}

static bool has_any_pointer(const struct sieve *sieve, struct hs_range range)
{
    const hs_ranges *written = sieve->search->written;
    for (size_t index = first_written(sieve, range.start);
         index < written->count && written->items[index].start < range.end; index++) {
        struct hs_range part = hs_range_common(range, written->items[index]);
        for (hs_addr at = part.start; at < part.end; at += WINDOW_BYTES)
            if (content_of(sieve, at, HS_MIN(WINDOW_BYTES, part.end - at)) == CONTENT_POINTERS)
                return true;
    }
    return false;
}

static void pick_block(void *context, size_t index, size_t worker)
{
    (void)worker;
    const struct sieve *sieve = context;
    struct hs_range *block = &sieve->blocks->items[index];
    struct hs_range range = inside(*block, sieve->search->page_size);
    enum content content = sample(sieve, range, FEWEST_SAMPLES, MOST_SAMPLES);
    if (content == CONTENT_POINTERS ||
        (content == CONTENT_SPARSE &&
         (hs_range_size(*block) < SMALLEST_SPARSE_BLOCK || has_any_pointer(sieve, range))))
        *block = (struct hs_range){0};
}

static int compare_blocks(const void *left, const void *right)
{
    const struct hs_range *a = left;
    const struct hs_range *b = right;
    return a->start != b->start ? HS_ORDER(a->start, b->start) : HS_ORDER(a->end, b->end);
}

static bool read_written(const void *context, hs_addr address, void *out, size_t size)
{
    const struct hs_plain_search *search = context;
    return hs_ranges_overlap(search->written, (struct hs_range){address, address + size}) == size &&
           hs_remote_read(search->remote, address, out, size) == size;
}

static bool is_still_there(const struct sieve *sieve, struct hs_range block)
{
    const struct hs_plain_search *search = sieve->search;
    if (sieve->live->count &&
        bsearch(&block, sieve->live->items, sieve->live->count, sizeof(block), compare_blocks))
        return true;
    uint8_t header[HS_MALLOC_ALIGNMENT];
    size_t region = hs_range_search(sieve->mapped.items, sieve->mapped.count, sizeof(block), 0, block.start);
    if (region == sieve->mapped.count || !read_written(search, block.start, header, sizeof(header)))
        return false;
    struct hs_search_window window = {{block.start, block.start + sizeof(header)},
                                      header,
                                      sieve->mapped.items[region].end,
                                      search->page_size,
                                      read_written,
                                      search};
    struct hs_range found = hs_allocators_guess_large_block(search->allocators, &window, block.start).range;
    return compare_blocks(&found, &block) == 0;
}

static void confirm_block(void *context, size_t index, size_t worker)
{
    (void)worker;
    const struct sieve *sieve = context;
    struct hs_range *block = &sieve->blocks->items[index];
    if (!is_still_there(sieve, *block) ||
        sample(sieve, inside(*block, sieve->search->page_size), FEWEST_SAMPLES_IN_PAUSE,
               MOST_SAMPLES_IN_PAUSE) == CONTENT_POINTERS)
        *block = (struct hs_range){0};
}

static void sift(struct sieve sieve, hs_task *judge)
{
    hs_vec_each (mapping, sieve.search->mappings)
        if (mapping->flags & HS_MAPPING_READ)
            hs_ranges_append(&sieve.mapped, mapping->range);
    hs_parallel(sieve.blocks->count, judge, &sieve);
    size_t kept = 0;
    hs_vec_each (block, sieve.blocks)
        if (block->end)
            sieve.blocks->items[kept++] = *block;
    sieve.blocks->count = kept;
    hs_vec_deinit(&sieve.mapped);
}

void hs_plain_blocks_pick(const struct hs_plain_search *search, const hs_ranges *payloads, hs_ranges *blocks)
{
    size_t kept = 0;
    hs_vec_sort(blocks, compare_blocks);
    hs_vec_each (block, blocks)
        if (hs_range_size(*block) >= SMALLEST_BLOCK && !hs_ranges_overlap(payloads, *block) &&
            (!kept || blocks->items[kept - 1].end <= block->start))
            blocks->items[kept++] = *block;
    blocks->count = kept;
    sift((struct sieve){.search = search, .blocks = blocks}, pick_block);
}

void hs_plain_blocks_confirm(const struct hs_plain_search *search, hs_ranges *live, hs_ranges *blocks)
{
    if (!blocks->count)
        return;
    hs_vec_sort(live, compare_blocks);
    sift((struct sieve){.search = search, .blocks = blocks, .live = live}, confirm_block);
}

void hs_plain_blocks_pages(const hs_ranges *blocks, uint64_t page_size, hs_ranges *pages)
{
    hs_vec_each (block, blocks)
        hs_vec_push(pages, inside(*block, page_size));
    hs_ranges_order(pages);
}
