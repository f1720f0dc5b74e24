/* Fastbins and tcaches: singly linked lists of chunks that are free, although their headers say otherwise. */
#include "allocator/glibc/heap.h"

#include "base/prefetch.h"

enum {
    FASTBIN_COUNT = 10,
    SMALL_TCACHE_BINS = 64,
    MOST_TCACHE_BINS = 76,
    MOST_IN_TCACHE_BIN = UINT16_MAX,
    PREFETCH_DISTANCE = 64,
    FIRST_ENTRIES = HS_CHUNK_HEADER + 2 * SMALL_TCACHE_BINS, /* about where they lie in the chunk */
};

/* A thread's tcache is itself a chunk: a count for each bin, then each bin's first entry. */
static const struct tcache_shape {
    uint64_t chunk_size;
    size_t bins, count_bytes;
    bool counts_room; /* the count is of the room that is left */
    bool is_safe_linked;
} TCACHE_SHAPES[] = {
    {0x250, SMALL_TCACHE_BINS, 1, false, false}, /* 2.26 */
    {0x290, SMALL_TCACHE_BINS, 2, false, false}, /* 2.30 */
    {0x290, SMALL_TCACHE_BINS, 2, false, true},  /* 2.32 */
    {0x300, MOST_TCACHE_BINS, 2, true, true},    /* 2.42 */
};

struct lists {
    struct hs_block_list *blocks;
    struct hs_memory *memory;
    HS_VEC(size_t) marked; /* since the last keep or undo */
};

struct list {
    hs_addr first;
    uint64_t link_offset; /* from a chunk to where links point */
    uint64_t chunk_size;  /* 0 for any */
    bool is_safe_linked;
    enum hs_block_state state;
};

static uint64_t size_of_bin(size_t bin)
{
    return HS_SMALLEST_CHUNK + bin * HS_MALLOC_ALIGNMENT;
}

static void undo(struct lists *lists)
{
    while (lists->marked.count)
        hs_block_set_state(lists->blocks, hs_vec_pop(&lists->marked), HS_BLOCK_LIVE);
}

/* False if the list is broken. A marked chunk is no longer in use, so a cycle ends it too. */
static bool mark_list(struct lists *lists, struct list list)
{
    size_t chunk = 0;
    for (hs_addr link = list.first; link;) {
        hs_addr address = link - list.link_offset;
        hs_addr data = address + HS_CHUNK_HEADER;
        chunk = hs_block_find(lists->blocks, address, chunk);
        if (chunk == HS_NO_BLOCK || hs_block_state(lists->blocks, chunk) != HS_BLOCK_LIVE)
            return false;
        struct hs_range range = hs_block_range(lists->blocks, chunk);
        if (range.start != address || (list.chunk_size && range.end - range.start != list.chunk_size) ||
            !hs_read_u64(lists->memory, data, &link) || !hs_vec_push(&lists->marked, chunk))
            return false;
        hs_block_set_state(lists->blocks, chunk, list.state);
        if (list.is_safe_linked)
            link ^= data >> HS_SAFE_LINK_SHIFT;
    }
    return true;
}

static bool mark_fastbin(struct lists *lists, hs_addr fastbins, size_t bin)
{
    struct list list = {.chunk_size = size_of_bin(bin), .state = HS_BLOCK_FREE_FAST};
    if (!hs_read_u64(lists->memory, fastbins + bin * sizeof(hs_addr), &list.first))
        return false;
    lists->marked.count = 0;
    if (mark_list(lists, list))
        return true;
    undo(lists);
    list.is_safe_linked = true;
    return mark_list(lists, list);
}

/* Autograd nodes have a tcache's size too. This rules out nearly all without following a pointer. */
static bool are_links(const uint8_t *entries, size_t count)
{
    for (size_t bin = 0; bin < count; bin++) {
        hs_addr link = hs_word(entries, bin * sizeof(link));
        if (link % HS_MALLOC_ALIGNMENT || link >= HS_ADDRESS_LIMIT)
            return false;
    }
    return true;
}

/* No symbol leads to a tcache, but nothing else has a list of just the right chunks in every bin. */
static bool mark_tcache(struct lists *lists, hs_addr data, const struct tcache_shape *shape)
{
    uint8_t scratch[MOST_TCACHE_BINS * (sizeof(uint16_t) + sizeof(hs_addr))];
    size_t entries = shape->bins * shape->count_bytes;
    const uint8_t *bytes = hs_peek(lists->memory, data, entries + shape->bins * sizeof(hs_addr), scratch);
    if (!bytes || !are_links(bytes + entries, shape->bins))
        return false;
    for (size_t bin = 0; bin < shape->bins; bin++) {
        struct list list = {
            .first = hs_word(bytes, entries + bin * sizeof(hs_addr)),
            .link_offset = HS_CHUNK_HEADER,
            .chunk_size = bin < SMALL_TCACHE_BINS ? size_of_bin(bin) : 0,
            .is_safe_linked = shape->is_safe_linked,
            .state = HS_BLOCK_FREE_CACHED,
        };
        uint16_t count = 0;
        memcpy(&count, bytes + bin * shape->count_bytes, shape->count_bytes);
        size_t before = lists->marked.count;
        if (!mark_list(lists, list))
            return false;
        /* A thread may have been paused between linking a chunk and counting it. */
        size_t length = lists->marked.count - before;
        if (shape->counts_room ? length > MOST_IN_TCACHE_BIN : length > count + 1U || count > length + 1)
            return false;
    }
    return true;
}

static bool may_be_tcache(const struct hs_block_list *blocks, size_t chunk)
{
    return chunk < hs_block_count(blocks) && hs_block_state(blocks, chunk) == HS_BLOCK_LIVE &&
           hs_range_size(hs_block_range(blocks, chunk)) >= TCACHE_SHAPES[0].chunk_size;
}

static void mark_tcaches(struct lists *lists)
{
    for (size_t chunk = 0; chunk < hs_block_count(lists->blocks); chunk++) {
        if (may_be_tcache(lists->blocks, chunk + PREFETCH_DISTANCE))
            hs_prefetch(hs_memory_loaded(lists->memory,
                                         hs_block_range(lists->blocks, chunk + PREFETCH_DISTANCE).start +
                                             FIRST_ENTRIES),
                        2 * HS_CACHE_LINE);
        if (!may_be_tcache(lists->blocks, chunk))
            continue;
        struct hs_range range = hs_block_range(lists->blocks, chunk);
        for (const struct tcache_shape *shape = TCACHE_SHAPES;
             shape < TCACHE_SHAPES + HS_COUNT(TCACHE_SHAPES); shape++) {
            /* malloc hands out a whole free chunk when the remainder would be too small to keep. */
            if (range.end - range.start - shape->chunk_size >= HS_SMALLEST_CHUNK)
                continue;
            lists->marked.count = 0;
            if (mark_tcache(lists, range.start + HS_CHUNK_HEADER, shape))
                break;
            undo(lists);
        }
    }
}

bool hs_glibc_mark_cached(struct hs_block_list *blocks, struct hs_memory *memory,
                          const hs_glibc_arenas *arenas)
{
    struct lists lists = {.blocks = blocks, .memory = memory};
    bool is_whole = true;
    hs_vec_each (arena, arenas)
        for (size_t bin = 0; arena->fastbins && bin < FASTBIN_COUNT; bin++)
            is_whole &= mark_fastbin(&lists, arena->fastbins, bin);
    mark_tcaches(&lists);
    hs_vec_deinit(&lists.marked);
    return is_whole;
}
