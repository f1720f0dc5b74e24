#include "allocator/spans/tcmalloc.h"

#include "base/map.h"
#include "target/modules.h"
#include "target/scan.h"

/* An executable that has tcmalloc linked in may have far more data, which is not searched. */
#define MOST_DATA_BYTES (64 * HS_MIB)
#define LARGEST_CLASS (256 * HS_KIB)

enum {
    WORD = sizeof(uint64_t),
    PAGE_SHIFT = 13,
    LEAF_BITS = 18,
    LEAF_PAGES = 1 << LEAF_BITS,
    MOST_CLASSES = 128,
    MOST_POINTERS = 1 << 16,
    MOST_SPANS_TRIED = 16,
    IN_USE = 0,
    LAST_FREE_LOCATION = 2,
    /* A class's central cache: its number, two lists of spans and two counts, then batches of blocks. */
    CENTRAL_BYTES = 1216,
    CENTRAL_BATCHES_OFFSET = 120,
    MOST_BATCHES = 64,
    /* A thread's cache: a list for each class, then a few fields, with links to the other threads' among
     * them. */
    LIST_BYTES = 32,
    LIST_SIZE_OFFSET = 24,
    THREAD_CACHE_BYTES = MOST_CLASSES * LIST_BYTES + 256,
    CLASSES_COMPARED = 8,
};

struct tables {
    hs_addr page_map;
    hs_addr central;      /* the number of class 0's central cache; 0 if that was not found */
    hs_addr thread_cache; /* a global that points to a thread's cache, from which the others follow; or 0 */
    uint32_t sizes[MOST_CLASSES];
    uint32_t class_count;
};

struct span_record {
    uint64_t first_page, pages;
    hs_addr next, previous, free_list;
    uint32_t used : 16, class : 8, location : 2;
};

struct pointer {
    hs_addr place, value;
};

typedef HS_VEC(struct pointer) pointer_list;

static bool read_sizes(struct hs_memory *memory, hs_addr address, struct tables *tables)
{
    static const uint32_t FIRST_SIZES[] = {0, 8, 16, 32, 48, 64};
    uint32_t *sizes = tables->sizes;
    if (!hs_read(memory, address, sizes, sizeof(tables->sizes)) ||
        memcmp(sizes, FIRST_SIZES, sizeof(FIRST_SIZES)) != 0)
        return false;
    uint32_t count = 1;
    while (count < MOST_CLASSES && sizes[count] > sizes[count - 1] && sizes[count] <= LARGEST_CLASS)
        count++;
    tables->class_count = sizes[count - 1] == LARGEST_CLASS ? count : 0;
    return tables->class_count;
}

static bool is_central(struct hs_memory *memory, hs_addr address)
{
    uint64_t number = 0;
    for (uint64_t class = 1; class <= CLASSES_COMPARED; class ++)
        if (!hs_read_u64(memory, address + class * CENTRAL_BYTES, &number) || number != class)
            return false;
    return true;
}

static bool is_thread_cache(struct hs_memory *memory, const struct tables *tables, hs_addr address)
{
    uint32_t size = 0;
    for (uint64_t class = 1; class <= CLASSES_COMPARED; class ++)
        if (!hs_read_u32(memory, address + class * LIST_BYTES + LIST_SIZE_OFFSET, &size) ||
            size != tables->sizes[class])
            return false;
    return true;
}

static bool is_heap(const hs_mappings *mappings, hs_addr address)
{
    const struct hs_mapping *mapping = hs_mapping_at(mappings, address);
    return mapping && (mapping->flags & (HS_MAPPING_WRITE | HS_MAPPING_FILE)) == HS_MAPPING_WRITE;
}

static bool read_span(struct hs_memory *memory, const hs_mappings *mappings, hs_addr address,
                      struct span_record *span)
{
    const uint64_t most_pages = HS_ADDRESS_LIMIT >> PAGE_SHIFT;
    return hs_read(memory, address, span, sizeof(*span)) && span->first_page < most_pages && span->pages &&
           span->pages < most_pages && is_heap(mappings, span->first_page << PAGE_SHIFT);
}

/* The data points to some spans, and to the leaves of the map. A leaf that has a span at its page gives the
 * root. */
static hs_addr find_page_map(struct hs_target *target, const pointer_list *pointers)
{
    int tried = 0;
    hs_vec_each (candidate, pointers) {
        struct span_record span;
        if (!read_span(&target->memory, &target->mappings, candidate->value, &span))
            continue;
        hs_vec_each (leaf, pointers) {
            hs_addr entry = 0;
            if (hs_read_u64(&target->memory, leaf->value + span.first_page % LEAF_PAGES * WORD, &entry) &&
                entry == candidate->value)
                return leaf->place - (span.first_page >> LEAF_BITS) * WORD;
        }
        if (++tried == MOST_SPANS_TRIED)
            break;
    }
    return 0;
}

static void search_data(struct hs_target *target, const struct hs_module *module, struct hs_range data,
                        struct tables *tables, pointer_list *pointers)
{
    struct hs_memory *memory = &target->memory;
    data.end = HS_MIN(data.end, data.start + MOST_DATA_BYTES);
    struct hs_scan scan = hs_scan_pointers(memory, data);
    while (hs_scan_next(&scan)) {
        /* The table of sizes is aligned to 4 bytes, so its 8 may be either half of a word. */
        if (!tables->class_count && (scan.word == UINT64_C(8) << 32 || scan.word == (UINT64_C(16) << 32 | 8)))
            read_sizes(memory, scan.address - (uint32_t)scan.word / 2, tables);
        if (scan.word == 1 && !tables->central && is_central(memory, scan.address - CENTRAL_BYTES))
            tables->central = scan.address - CENTRAL_BYTES;
        if (scan.word % WORD == 0 && !hs_range_contains(module->range, scan.word) &&
            is_heap(&target->mappings, scan.word) && pointers->count < MOST_POINTERS)
            hs_vec_push(pointers, (struct pointer){scan.address, scan.word});
    }
}

const void *hs_tcmalloc_find_tables(struct hs_target *target, const struct hs_module *module)
{
    struct tables tables = {0};
    HS_AUTO_VEC hs_ranges data = {0};
    HS_AUTO_VEC pointer_list pointers = {0};
    hs_module_data_ranges(target, module, &data);
    hs_vec_each (range, &data)
        search_data(target, module, *range, &tables, &pointers);
    tables.page_map = tables.class_count ? find_page_map(target, &pointers) : 0;
    hs_vec_each (pointer, &pointers)
        if (tables.page_map && is_thread_cache(&target->memory, &tables, pointer->value))
            tables.thread_cache = pointer->place;
    return tables.page_map ? hs_arena_copy(&target->arena, &tables, 1, sizeof(tables)) : NULL;
}

static void add_span(struct hs_span_search *search, const struct tables *tables,
                     const struct span_record *record)
{
    hs_addr start = record->first_page << PAGE_SHIFT;
    uint64_t size = record->pages << PAGE_SHIFT;
    struct hs_span span = {.range = {start, start + size},
                           .state = HS_BLOCK_LIVE,
                           .first_block = start,
                           .block_size = size,
                           .block_count = 1,
                           .used_count = 1};
    if (record->location > LAST_FREE_LOCATION || record->class >= tables->class_count) {
        search->lost_bytes += size;
        return;
    }
    if (record->location != IN_USE) {
        span = (struct hs_span){.range = span.range, .state = HS_BLOCK_FREE_PAGES};
    } else if (record->class) {
        span.block_size = tables->sizes[record->class];
        span.block_count = (uint32_t)HS_MIN(size / span.block_size, UINT32_MAX);
        span.used_count = record->used;
        span.free_lists[0] = record->free_list;
    }
    hs_span_add(search, &span);
}

/* The inner pages of a span may have stale entries, so only one that leads to a span starting there counts.
 */
static hs_addr add_spans(struct hs_span_search *search, const struct tables *tables, struct hs_range range,
                         hs_ranges *metadata)
{
    struct hs_memory *memory = search->view->memory;
    uint64_t page = hs_align_up(range.start, 1 << PAGE_SHIFT) >> PAGE_SHIFT;
    while (page < range.end >> PAGE_SHIFT && hs_span_search_step(search)) {
        hs_addr leaf = 0;
        hs_addr address = 0;
        struct span_record record;
        if (!hs_read_u64(memory, tables->page_map + (page >> LEAF_BITS) * WORD, &leaf) || !leaf) {
            page = hs_align_up(page + 1, LEAF_PAGES);
        } else if (hs_read_u64(memory, leaf + page % LEAF_PAGES * WORD, &address) && address &&
                   read_span(memory, search->view->mappings, address, &record) && record.first_page == page) {
            add_span(search, tables, &record);
            hs_vec_push(metadata, (struct hs_range){leaf, leaf + (uint64_t)LEAF_PAGES * WORD});
            hs_vec_push(metadata, (struct hs_range){hs_align_down(address, HS_GRANULE),
                                                    hs_align_up(address + 1, HS_GRANULE)});
            page += record.pages;
        } else {
            page++;
        }
    }
    return HS_MIN(page << PAGE_SHIFT,
                  HS_MAX(range.end, search->spans.count ? hs_vec_last(&search->spans)->range.end : 0));
}

static void follow_tables(struct hs_span_search *search, const void *tables)
{
    HS_AUTO_VEC hs_ranges metadata = {0};
    hs_addr reached = 0;
    search->tables = tables;
    hs_vec_each (mapping, search->view->mappings)
        if (mapping->range.end > reached && mapping->range.end <= HS_ADDRESS_LIMIT &&
            is_heap(search->view->mappings, mapping->range.start))
            reached = add_spans(search, tables,
                                (struct hs_range){HS_MAX(mapping->range.start, reached), mapping->range.end},
                                &metadata);
    hs_ranges_order(&metadata);
    hs_vec_each (range, &metadata)
        hs_span_add_plain(search, *range, HS_BLOCK_METADATA);
}

static bool mark_central(struct hs_memory *memory, const struct tables *tables, struct hs_block_list *list)
{
    bool is_whole = tables->central;
    for (uint64_t class = 1; tables->central && class < tables->class_count; class ++) {
        struct {
            struct {
                hs_addr first, last;
            } batches[MOST_BATCHES];
            uint32_t count;
        } central = {0};
        is_whole &= hs_read(memory, tables->central + class * CENTRAL_BYTES + CENTRAL_BATCHES_OFFSET,
                            &central, sizeof(central)) &&
                    central.count <= MOST_BATCHES;
        for (uint32_t index = 0; central.count <= MOST_BATCHES && index < central.count; index++)
            is_whole &= hs_span_mark_cached_list(list, memory, central.batches[index].first,
                                                 central.batches[index].last, tables->sizes[class]);
    }
    return is_whole;
}

static bool mark_cached(struct hs_span_search *search, struct hs_block_list *list)
{
    struct hs_memory *memory = search->view->memory;
    const struct tables *tables = search->tables;
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    hs_addr cache = 0;
    bool is_whole = tables->thread_cache && hs_read_u64(memory, tables->thread_cache, &cache) &&
                    hs_vec_push(&search->caches, cache);
    while (search->caches.count && hs_span_search_step(search)) {
        cache = hs_vec_pop(&search->caches);
        if (!is_heap(search->view->mappings, cache) || hs_map_find(&seen, cache) ||
            !is_thread_cache(memory, tables, cache) || !hs_map_set(&seen, cache, true))
            continue;
        hs_addr first = 0;
        for (uint64_t class = 1; class < tables->class_count; class ++)
            is_whole &= hs_read_u64(memory, cache + class * LIST_BYTES, &first) &&
                        hs_span_mark_cached_list(list, memory, first, 0, tables->sizes[class]);
        struct hs_range rest = {cache + (uint64_t)tables->class_count * LIST_BYTES,
                                cache + THREAD_CACHE_BYTES};
        for (struct hs_scan scan = hs_scan_pointers(memory, rest); hs_scan_next(&scan);)
            hs_vec_push(&search->caches, scan.word);
    }
    return mark_central(memory, tables, list) && is_whole;
}

const struct hs_span_reader hs_tcmalloc_reader = {
    .name = "tcmalloc", .follow_tables = follow_tables, .mark_cached = mark_cached};
