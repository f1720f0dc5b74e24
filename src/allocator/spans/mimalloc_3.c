/*
 * An arena starts with a header and a bitmap of its free slices. A page is described at its own start, or
 * from 3.3 in an array of the arena's. The description names the arena and the slice, which proves the
 * layout.
 */
#include "allocator/spans/mimalloc.h"

enum {
    WORD = sizeof(uint64_t),
    WORD_BITS = 64,
    CHUNK_BYTES = 64, /* the unit of a bitmap */
    CHUNK_BITS = 512,
    MOST_SLICES = CHUNK_BITS * CHUNK_BITS,
    HEADER_WORDS = 24,
    SUBPROCESS_WORD = 3,
    /* The pointers to the bitmaps of free, committed, dirty and purgeable slices; then those to the pages. */
    BITMAP_POINTERS = 4,
    LIST_FLAGS = 3,
    FIRST_OS_KIND = 4,
    LAST_OS_KIND = 6,
    ARENA_KIND = 7,
};

/* mimalloc's record of where a piece of memory came from. */
struct origin {
    hs_addr base;          /* the arena, or the start of a mapping */
    uint32_t slice, count; /* in an arena; else the mapping's size */
    uint32_t kind, flags;
};

struct page_head {
    uint64_t thread;
    hs_addr free;
    uint16_t used, capacity, reserved, flags;
    hs_addr local_free, remote_free;
    uint64_t block_size;
    hs_addr start;
    uint64_t thread_heap; /* a tag up to 3.1 */
    hs_addr heap;
};

static const struct layout {
    uint32_t origin_offset; /* the origin is the last field */
    bool has_start_offset;  /* `start` is 32 bits, and counts words from the description */
} LAYOUTS[] = {
    {88, true},  /* 3.4 */
    {96, false}, /* 3.0 to 3.3 */
};

struct arena {
    hs_addr start, free_bits;
    hs_addr descriptions; /* or 0 */
    uint64_t slices, info_slices;
};

/* Reads all of a page but its range. */
static bool read_page(struct hs_span_search *search, const struct layout *layout, hs_addr address,
                      struct origin *origin, struct hs_span *page, uint64_t *reserved)
{
    struct page_head head;
    if (!hs_read(search->view->memory, address, &head, sizeof(head)) || !head.block_size ||
        head.block_size >= HS_ADDRESS_LIMIT || !head.reserved || head.capacity > head.reserved ||
        !hs_read(search->view->memory, address + layout->origin_offset, origin, sizeof(*origin)))
        return false;
    *reserved = head.reserved;
    *page = (struct hs_span){
        .state = HS_BLOCK_LIVE,
        .block_count = head.capacity,
        .used_count = head.used,
        .first_block =
            layout->has_start_offset ? address + (uint64_t)(uint32_t)head.start * WORD : head.start,
        .block_size = head.block_size,
        .free_lists = {head.free, head.local_free},
        .remote_free_list = head.remote_free & ~(hs_addr)LIST_FLAGS,
    };
    return true;
}

static bool read_arena(struct hs_span_search *search, hs_addr address, struct arena *arena)
{
    struct origin origin;
    uint64_t words[HEADER_WORDS];
    if (!hs_read(search->view->memory, address, words, sizeof(words)))
        return false;
    memcpy(&origin, words, sizeof(origin));
    /* From 3.2 the arena's number, which is small, comes before its size. */
    size_t word = SUBPROCESS_WORD + (words[SUBPROCESS_WORD + 1] < CHUNK_BITS ? 2 : 1);
    *arena = (struct arena){.start = address, .slices = words[word], .info_slices = words[word + 1]};
    if (!origin.kind || origin.kind > LAST_OS_KIND || origin.base > address || arena->slices < CHUNK_BITS ||
        arena->slices > MOST_SLICES || !arena->info_slices || arena->info_slices >= arena->slices)
        return false;
    struct hs_range info = {address + 1, address + arena->info_slices * HS_MIMALLOC_SLICE};
    while (word + BITMAP_POINTERS + 2 < HEADER_WORDS && !hs_range_contains(info, words[word]))
        word++;
    /* The bitmaps lie one after another, and each ends with its bits. */
    uint64_t chunks = 0;
    for (size_t index = 0; index < BITMAP_POINTERS; index++)
        if (!hs_range_contains(info, words[word + index]) ||
            !hs_read_u64(search->view->memory, words[word + index], &chunks) ||
            chunks != hs_align_up(arena->slices, CHUNK_BITS) / CHUNK_BITS)
            return false;
    arena->free_bits = words[word + 1] - chunks * CHUNK_BYTES;
    word += BITMAP_POINTERS;
    arena->descriptions = words[word] > words[word + 1] ? words[word] : 0;
    hs_vec_push(&search->globals, words[SUBPROCESS_WORD]);
    return true;
}

/* Adds the page that starts at `slice`, and gives how many slices it has; 0 if there is none. */
static uint64_t add_page(struct hs_span_search *search, const struct arena *arena, uint64_t slice)
{
    hs_addr start = arena->start + slice * HS_MIMALLOC_SLICE;
    for (int is_at_start = !arena->descriptions; is_at_start <= 1; is_at_start++)
        for (const struct layout *layout = LAYOUTS; layout < LAYOUTS + HS_COUNT(LAYOUTS); layout++) {
            struct origin origin;
            struct hs_span page;
            uint64_t reserved = 0;
            hs_addr address =
                is_at_start ? start : arena->descriptions + slice * (layout->origin_offset + sizeof(origin));
            if (!read_page(search, layout, address, &origin, &page, &reserved) || origin.kind != ARENA_KIND ||
                origin.base != arena->start || origin.slice != slice || !origin.count ||
                origin.count > arena->slices - slice)
                continue;
            page.range = (struct hs_range){start, start + origin.count * HS_MIMALLOC_SLICE};
            if (!hs_range_contains(page.range, page.first_block) ||
                reserved != (page.range.end - page.first_block) / page.block_size)
                continue;
            hs_span_add(search, &page);
            return origin.count;
        }
    return 0;
}

/* mimalloc keeps its threads' records in single slices, whose origin comes after a pointer or two. */
static bool is_metadata(struct hs_memory *memory, const struct arena *arena, uint64_t slice)
{
    for (uint64_t word = 1; word <= 2; word++) {
        struct origin origin;
        if (hs_read(memory, arena->start + slice * HS_MIMALLOC_SLICE + word * WORD, &origin,
                    sizeof(origin)) &&
            origin.base == arena->start && origin.slice == slice && origin.count == 1)
            return true;
    }
    return false;
}

static void add_arena(struct hs_span_search *search, const struct arena *arena)
{
    struct hs_memory *memory = search->view->memory;
    uint64_t is_free[MOST_SLICES / WORD_BITS];
    hs_span_add_plain(search,
                      (struct hs_range){arena->start, arena->start + arena->info_slices * HS_MIMALLOC_SLICE},
                      HS_BLOCK_METADATA);
    if (!hs_read(memory, arena->free_bits, is_free,
                 hs_align_up(arena->slices, WORD_BITS) / WORD_BITS * WORD)) {
        search->lost_bytes += arena->slices * HS_MIMALLOC_SLICE;
        return;
    }
    for (uint64_t slice = arena->info_slices, end = slice; slice < arena->slices; slice = end) {
        while (end < arena->slices && is_free[end / WORD_BITS] >> end % WORD_BITS & 1 &&
               hs_span_search_step(search))
            end++;
        hs_addr start = arena->start + slice * HS_MIMALLOC_SLICE;
        hs_span_add_plain(search, (struct hs_range){start, arena->start + end * HS_MIMALLOC_SLICE},
                          HS_BLOCK_FREE_PAGES);
        if (!hs_span_search_step(search)) {
            search->lost_bytes += (arena->slices - end) * HS_MIMALLOC_SLICE;
            return;
        }
        if (end == slice)
            end += add_page(search, arena, slice);
        if (end > slice)
            continue;
        end++;
        if (is_metadata(memory, arena, slice))
            hs_span_add_plain(search, (struct hs_range){start, start + HS_MIMALLOC_SLICE}, HS_BLOCK_METADATA);
        else
            search->lost_bytes += HS_MIMALLOC_SLICE;
    }
}

/* Adds a page that has a mapping of its own, and gives its end; 0 if there is none. */
static hs_addr add_mapped_page(struct hs_span_search *search, hs_addr address)
{
    for (const struct layout *layout = LAYOUTS; layout < LAYOUTS + HS_COUNT(LAYOUTS); layout++) {
        struct origin origin;
        struct hs_span page;
        uint64_t reserved = 0;
        if (!read_page(search, layout, address, &origin, &page, &reserved) || origin.kind < FIRST_OS_KIND ||
            origin.kind > LAST_OS_KIND || origin.base > address || address - origin.base >= HS_GIB ||
            origin.base % HS_GRANULE || page.first_block <= address ||
            page.first_block - address > HS_MIMALLOC_SLICE)
            continue;
        page.range = (struct hs_range){
            address, hs_align_up(page.first_block + reserved * page.block_size, HS_GRANULE)};
        if (!hs_mapping_at(search->view->mappings, page.range.end - 1))
            continue;
        hs_span_add(search, &page);
        return page.range.end;
    }
    return 0;
}

static hs_addr probe(struct hs_span_search *search, hs_addr address)
{
    struct arena arena;
    if (!read_arena(search, address, &arena))
        return add_mapped_page(search, address);
    add_arena(search, &arena);
    return address + arena.slices * HS_MIMALLOC_SLICE;
}

const struct hs_span_reader hs_mimalloc_3_reader = {
    .name = "mimalloc", .probe = probe, .alignment = HS_MIMALLOC_SLICE};
