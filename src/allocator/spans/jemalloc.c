#include "allocator/spans/jemalloc.h"

#include "target/scan.h"

#define BASE_ALIGNMENT (2 * HS_MIB)
#define LARGEST_BASE_BLOCK (16 * HS_GIB)

enum {
    WORD = sizeof(uint64_t),
    BASE_RECORD_BYTES = 512, /* a first block's header, and the record that follows it */
    EXTENT_ALIGNMENT = 64,
    BITMAP_OFFSET = 64,
    ENTRY_CLASS_SHIFT = 48,
    ENTRY_STATE_SHIFT = 2,
    ENTRY_STATE_BITS = 3,
    SLAB_BIT = 12,
    CLASS_BITS = 8,
    NO_CLASS = 232,
    LAST_FREE_STATE = 3, /* after active come dirty, muzzy and retained */
    MOST_CACHED_CLASSES = 73,
    MOST_IN_CACHE_BIN = 8192,
    /* A base block is read if at least this share of its entries make sense under one layout. */
    LEAST_PERCENT_SOUND = 90,
};

struct base_header {
    uint64_t size;
    hs_addr next;
    uint64_t bits;
    hs_addr unused_start;
    uint64_t unused_size;
};

struct extent {
    uint64_t bits;
    hs_addr address;
    uint64_t size; /* with a serial number below the page size */
};

/* The fields of an extent's bits follow each other: the state, the size class, and the free blocks. */
static const struct layout {
    unsigned state_shift, state_bits, page_shift;
} LAYOUTS[] = {
    {17, 3, 12}, /* 5.3 */
    {16, 2, 12}, /* 5.1 and 5.2 */
    {17, 3, 16}, /* the same as built for 64 KiB pages, as on aarch64 */
    {16, 2, 16},
};

typedef HS_VEC(uint64_t) entry_list;

/* After 8, 16, 32, 48 and 64, each doubling has four classes. */
static uint64_t class_size(uint64_t class)
{
    if (class <= 4)
        return class ? 16 * class : 8;
    uint64_t doublings = (class - 5) / 4;
    return doublings < 40 ? (UINT64_C(16) << doublings) * (5 + (class - 5) % 4) : HS_ADDRESS_LIMIT;
}

static uint64_t take_bits(uint64_t *bits, unsigned count)
{
    uint64_t value = *bits & ((UINT64_C(1) << count) - 1);
    *bits >>= count;
    return value;
}

static hs_addr extent_of(uint64_t entry)
{
    return hs_align_down(entry % HS_ADDRESS_LIMIT, EXTENT_ALIGNMENT);
}

/*
 * False if the extent's record makes no sense. `agrees` tells whether the tree's entry repeats it, which
 * proves the layout. The entry of an extent's last page need not.
 */
static bool read_extent(const struct hs_heap_view *view, const struct layout *layout, uint64_t entry,
                        struct hs_span *span, bool *agrees)
{
    struct extent extent;
    if (!hs_read(view->memory, extent_of(entry), &extent, sizeof(extent)))
        return false;
    uint64_t page_size = UINT64_C(1) << layout->page_shift;
    uint64_t bits = extent.bits >> layout->state_shift;
    uint64_t state = take_bits(&bits, layout->state_bits);
    uint64_t class = take_bits(&bits, CLASS_BITS);
    uint64_t free_count = take_bits(&bits, layout->page_shift - 2);
    bool is_slab = extent.bits >> SLAB_BIT & 1;
    hs_addr start = hs_align_down(extent.address, page_size);
    uint64_t size = hs_align_down(extent.size, page_size);
    if (!size || size >= HS_ADDRESS_LIMIT || !hs_mapping_at(view->mappings, start))
        return false;
    *span = (struct hs_span){.range = {start, start + size}, .state = HS_BLOCK_FREE_PAGES};
    if (state) {
        /* From 5.3 the entry has the state, and keeps the class that the extent last had. */
        *agrees = layout->state_bits == ENTRY_STATE_BITS
                      ? (entry >> ENTRY_STATE_SHIFT) % (1 << ENTRY_STATE_BITS) == state
                      : entry >> ENTRY_CLASS_SHIFT == NO_CLASS;
        return state <= LAST_FREE_STATE && extent.address == start;
    }
    *agrees = entry >> ENTRY_CLASS_SHIFT == class && (entry & 1) == is_slab;
    span->state = HS_BLOCK_LIVE;
    span->first_block = extent.address;
    /* A large block starts at a random place in a spare first page. From 5.3.1 it may be below its class. */
    span->block_size = is_slab ? class_size(class) : HS_MIN(class_size(class), start + size - extent.address);
    span->block_count = is_slab ? (uint32_t)(size / span->block_size) : 1;
    span->used_count = span->block_count - (is_slab ? (uint32_t)free_count : 0);
    span->free_bitmap = is_slab ? extent_of(entry) + BITMAP_OFFSET : 0;
    return class < NO_CLASS && span->used_count <= span->block_count &&
           (is_slab ? size % span->block_size == 0 : size - span->block_size <= page_size);
}

/* The pages of a base block that hold anything. */
static void list_written(const struct hs_heap_view *view, struct hs_range block, hs_ranges *pages)
{
    hs_vec_push(pages, block);
    if (view->written->count)
        hs_ranges_intersect(pages, view->written);
}

static bool is_entry(const struct hs_heap_view *view, uint64_t word)
{
    uint64_t class = word >> ENTRY_CLASS_SHIFT;
    /* Only the slabs of the first class have no tag in the high bits, and a slab has the lowest bit set. */
    return class <= NO_CLASS && (class || word & 1) && !(word & EXTENT_ALIGNMENT / 2) &&
           extent_of(word) >= BASE_ALIGNMENT && hs_mapping_at(view->mappings, extent_of(word));
}

static bool read_base_header(struct hs_memory *memory, hs_addr address, struct base_header *header)
{
    return hs_read(memory, address, header, sizeof(*header)) && header->size &&
           header->size % BASE_ALIGNMENT == 0 && header->size <= LARGEST_BASE_BLOCK &&
           header->next % BASE_ALIGNMENT == 0 && header->unused_start > address &&
           header->unused_size < header->size &&
           header->unused_start + header->unused_size == address + header->size;
}

/* Every extent's record is in a base block, so a number that merely looks like an entry is told by this. */
static bool is_in_base_block(struct hs_span_search *search, hs_addr record, struct hs_range *recent)
{
    enum {
        MOST_STEPS_BACK = 512
    };
    struct base_header header;
    hs_addr start = hs_align_down(record, BASE_ALIGNMENT);
    for (int step = 0; !hs_range_contains(*recent, record); step++, start -= BASE_ALIGNMENT) {
        if (step == MOST_STEPS_BACK || !hs_span_search_step(search) ||
            !hs_mapping_at(search->view->mappings, start))
            return false;
        if (!read_base_header(search->view->memory, start, &header))
            continue;
        *recent = (struct hs_range){start, header.unused_start};
        return hs_range_contains(*recent, record);
    }
    return true;
}

static void list_entries(struct hs_span_search *search, struct hs_range block, entry_list *entries)
{
    HS_AUTO_VEC hs_ranges pages = {0};
    list_written(search->view, block, &pages);
    uint64_t previous = 0;
    struct hs_range recent = {0};
    hs_vec_each (range, &pages) {
        struct hs_scan scan = hs_scan_pointers(search->view->memory, *range);
        scan.values.end = (uint64_t)(NO_CLASS + 1) << ENTRY_CLASS_SHIFT;
        while (hs_scan_next(&scan) && hs_span_search_step(search))
            /* An extent's first and last pages have entries, and so do all of a slab's. */
            if (extent_of(scan.word) != extent_of(previous) && is_entry(search->view, scan.word) &&
                is_in_base_block(search, extent_of(scan.word), &recent))
                hs_vec_push(entries, previous = scan.word);
    }
}

static void add_extents(struct hs_span_search *search, const entry_list *entries)
{
    const struct layout *best = NULL;
    size_t most_sound = 0;
    struct hs_span span;
    bool agrees = false;
    for (const struct layout *layout = LAYOUTS;
         layout < LAYOUTS + HS_COUNT(LAYOUTS) && most_sound < entries->count; layout++) {
        size_t sound = 0;
        hs_vec_each (entry, entries)
            sound += read_extent(search->view, layout, *entry, &span, &agrees) && agrees;
        if (sound > most_sound && 100 * sound >= LEAST_PERCENT_SOUND * entries->count) {
            most_sound = sound;
            best = layout;
        }
    }
    hs_vec_each (entry, entries) {
        struct extent extent;
        if (best && read_extent(search->view, best, *entry, &span, &agrees))
            hs_span_add(search, &span);
        else if (hs_read(search->view->memory, extent_of(*entry), &extent, sizeof(extent)) &&
                 extent.size < HS_ADDRESS_LIMIT && hs_mapping_at(search->view->mappings, extent.address))
            search->lost_bytes += extent.size;
    }
}

static hs_addr probe(struct hs_span_search *search, hs_addr address)
{
    struct base_header header;
    if (!read_base_header(search->view->memory, address, &header) ||
        !hs_mapping_at(search->view->mappings, address + header.size - 1))
        return 0;
    hs_span_add_plain(search, (struct hs_range){address, address + header.size}, HS_BLOCK_METADATA);
    HS_AUTO_VEC entry_list entries = {0};
    list_entries(search, (struct hs_range){address, header.unused_start}, &entries);
    add_extents(search, &entries);
    /* An arena's first block has the arena's record, and a pointer to the library's functions for mapping. */
    if (!header.next) {
        hs_vec_push(&search->caches, address);
        struct hs_range record = {address, address + BASE_RECORD_BYTES};
        for (struct hs_scan scan = hs_scan_pointers(search->view->memory, record); hs_scan_next(&scan);)
            hs_vec_push(&search->globals, scan.word);
    }
    return address + header.size;
}

/* Gives the addresses that a thread's bin holds, which lie in an array. False if `bin` is no bin. */
static bool read_cache_bin(struct hs_memory *memory, hs_addr bin, bool is_before_5_3, struct hs_range *items)
{
    struct {
        hs_addr head;
        uint64_t requests;
        uint16_t low_water, full, empty, most; /* the low bits of addresses in the array */
    } newer;
    struct {
        int32_t low_water, count;
        uint64_t requests;
        hs_addr end;
    } older;
    if (is_before_5_3 ? !hs_read(memory, bin, &older, sizeof(older))
                      : !hs_read(memory, bin, &newer, sizeof(newer)))
        return false;
    *items = is_before_5_3 ? (struct hs_range){older.end - (uint64_t)older.count * WORD, older.end}
                           : (struct hs_range){newer.head, newer.head + (uint16_t)(newer.empty - newer.head)};
    return items->start >= HS_GRANULE && items->start <= items->end && items->end < HS_ADDRESS_LIMIT &&
           items->start % WORD == 0 && items->end % WORD == 0 &&
           hs_range_size(*items) <= (uint64_t)MOST_IN_CACHE_BIN * WORD;
}

/* A block counts only if it has just the size of its bin, so a wrong guess at the bins marks nothing. */
static void mark_cache(struct hs_span_search *search, struct hs_block_list *list, hs_addr bins,
                       bool is_before_5_3)
{
    enum {
        BIN_BYTES = 3 * WORD
    };
    struct hs_memory *memory = search->view->memory;
    struct hs_range items;
    for (uint64_t class = 0; class < MOST_CACHED_CLASSES &&
                             read_cache_bin(memory, bins + class * BIN_BYTES, is_before_5_3, &items);
         class ++)
        for (hs_addr block = 0; items.start < items.end; items.start += WORD)
            if (!hs_read_u64(memory, items.start, &block) ||
                !hs_span_mark_cached(list, block, class_size(class)))
                break;
}

/* An arena has a ring of its threads' caches. They lie in thread-local storage, outside the heap. */
static void mark_ring(struct hs_span_search *search, struct hs_block_list *list, hs_addr first)
{
    struct {
        hs_addr next, previous, bins;
    } cache, next;
    for (hs_addr at = first;
         hs_span_search_step(search) && hs_read(search->view->memory, at, &cache, sizeof(cache)) &&
         hs_read(search->view->memory, cache.next, &next, sizeof(next)) && next.previous == at;) {
        mark_cache(search, list, cache.bins, false);
        mark_cache(search, list, cache.bins, true);
        at = cache.next;
        if (at == first)
            break;
    }
}

static bool mark_cached(struct hs_span_search *search, struct hs_block_list *list)
{
    hs_vec_each (base, &search->caches) {
        HS_AUTO_VEC hs_ranges pages = {0};
        list_written(search->view, (struct hs_range){*base, *base + BASE_ALIGNMENT}, &pages);
        hs_vec_each (range, &pages)
            for (struct hs_scan scan = hs_scan_pointers(search->view->memory, *range); hs_scan_next(&scan);) {
                const struct hs_mapping *mapping =
                    scan.word % WORD ? NULL : hs_mapping_at(search->view->mappings, scan.word);
                if (mapping && !(mapping->flags & HS_MAPPING_FILE) &&
                    hs_block_find(list, scan.word, HS_NO_BLOCK) == HS_NO_BLOCK)
                    mark_ring(search, list, scan.word);
            }
    }
    return true;
}

const struct hs_span_reader hs_jemalloc_reader = {
    .name = "jemalloc", .probe = probe, .alignment = BASE_ALIGNMENT, .mark_cached = mark_cached};
