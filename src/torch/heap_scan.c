#include "torch/heap_scan.h"

#include "base/parallel.h"
#include "base/ranges.h"
#include "target/modules.h"
#include "target/scan.h"
#include "torch/check.h"
#include "torch/nodes.h"
#include "torch/objects.h"

#define PIECE_BYTES (4 * HS_MIB)
#define MOST_SAMPLED_BYTES (128 * HS_MIB)
#define BYTES_PER_WALK HS_MIB
#define STAGE "looking for tensors that only C++ holds"
#define LARGE_ARRAY (64 * HS_KIB)

enum {
    ENOUGH_SAMPLES = 16,
    PIECES_PER_TICK = 256,
    SHARED_COUNTS_BYTES = 16,
    /* A larger block may be an arena, with many objects. */
    LARGEST_SKIPPED_OBJECT = 2048,
};

typedef HS_VEC(hs_addr) addresses;

struct search {
    struct hs_torch *torch;
    struct hs_range vtables;
    struct hs_scan_filter *filter;
    addresses *candidates; /* gets what is found; NULL to sample that */
};

static void add_vtables(struct search *search, struct hs_range range)
{
    search->vtables.start = HS_MIN(search->vtables.start, range.start);
    search->vtables.end = HS_MAX(search->vtables.end, range.end);
    hs_scan_filter_add(search->filter, range);
}

/* Vtables are relocated, so they lie in a module's writable data, or in the mapping just before it. */
static bool make_filter(struct search *search)
{
    const struct hs_target *target = search->torch->target;
    search->vtables = (struct hs_range){UINT64_MAX, 0};
    search->filter = hs_alloc(1, sizeof(*search->filter));
    for (size_t index = 1; search->filter && index < target->mappings.count; index++) {
        const struct hs_mapping *mapping = &target->mappings.items[index];
        if (!(mapping->flags & HS_MAPPING_WRITE) || !hs_module_at(target, mapping->range.start))
            continue;
        if (mapping->flags & HS_MAPPING_FILE)
            add_vtables(search, mapping->range);
        if (!(mapping[-1].flags & (HS_MAPPING_EXECUTE | HS_MAPPING_WRITE)))
            add_vtables(search, mapping[-1].range);
    }
    return search->filter;
}

/* A chunk's size may overwrite a freed object's count and leave its vtable, so large counts are skipped. */
static void sample_unless_stale(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    if (hs_torch_references(torch, class, object) < HS_SMALLEST_ALLOCATION)
        hs_torch_sample(torch, class, object);
}

/*
 * Freeing an object leaves its counts at 0, or has malloc write over its vtable. So does destroying it while
 * weak pointers remain, and one under construction has no count yet.
 */
static void consider(const struct search *search, hs_addr object, hs_addr vtable)
{
    struct hs_torch *torch = search->torch;
    if (torch->graph && hs_graph_find(torch->graph, object) != HS_NO_NODE)
        return;
    bool points_to_itself = torch->fields->node.self.is_present &&
                            hs_get(&torch->cursor, object, torch->fields->node.self) == object;
    if (!points_to_itself && !hs_torch_intrusive_counts(torch, object).strong)
        return;
    struct hs_class *class = hs_torch_class(torch, vtable);
    if (!class || class->kind == HS_KIND_NATIVE || !hs_torch_references(torch, class, object))
        return;
    if (!search->candidates)
        sample_unless_stale(torch, class, object);
    /* Node is abstract: only its destructor leaves an object with that vtable. */
    else if (!class->is_whole || class->map->shape != torch->fields->node.shape)
        hs_vec_push(search->candidates, object);
}

static void scan(const struct search *search, struct hs_range range)
{
    struct hs_scan words = {.memory = search->torch->cursor.memory,
                            .rest = range,
                            .stride = HS_SCAN_OBJECT_STRIDE,
                            .values = search->vtables,
                            .filter = search->filter};
    /* A snapshot has all its heap in the table, and what it lacks was never touched or is tensor data. */
    words.is_loaded_only = search->torch->target->source == HS_SOURCE_SNAPSHOT;
    while (hs_scan_next(&words))
        consider(search, words.address, words.word);
}

static bool has_enough_samples(const struct hs_torch *torch)
{
    return torch->cache->fits[HS_KIND_TENSOR].checked >= ENOUGH_SAMPLES &&
           torch->cache->fits[HS_KIND_STORAGE].checked >= ENOUGH_SAMPLES &&
           torch->cache->fits[HS_KIND_AUTOGRAD].checked >= ENOUGH_SAMPLES;
}

void hs_torch_sample_heap(struct hs_torch *torch)
{
    struct search search = {.torch = torch};
    uint64_t left = make_filter(&search) ? MOST_SAMPLED_BYTES : 0;
    hs_vec_each (mapping, &torch->target->mappings) {
        for (hs_addr at = mapping->range.start;
             at < mapping->range.end && left && hs_mapping_is_heap(mapping) && !has_enough_samples(torch);
             at += HS_GRANULE, left -= HS_GRANULE)
            scan(&search, (struct hs_range){at, at + HS_GRANULE});
    }
    hs_free(search.filter);
}

/* The data to leave out is a binary heap with the lowest start first, since the scan itself adds to it. */
void hs_torch_skip_in_scan(struct hs_torch *torch, struct hs_range data)
{
    hs_ranges *heap = &torch->walk->large_data;
    if (!hs_vec_push(heap, data))
        return;
    size_t place = heap->count - 1;
    for (; place && heap->items[(place - 1) / 2].start > data.start; place = (place - 1) / 2)
        heap->items[place] = heap->items[(place - 1) / 2];
    heap->items[place] = data;
}

static void drop_lowest(hs_ranges *heap)
{
    struct hs_range last = hs_vec_pop(heap);
    size_t place = 0;
    for (size_t child = 1; child < heap->count; place = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && heap->items[child + 1].start < heap->items[child].start;
        if (heap->items[child].start >= last.start)
            break;
        heap->items[place] = heap->items[child];
    }
    heap->items[place] = last;
}

/* Whether `address` is in known data. Addresses must come in order, since data that is passed is dropped. */
static bool is_in_data(hs_ranges *data, hs_addr address)
{
    while (data->count && data->items[0].end <= address)
        drop_lowest(data);
    return data->count && data->items[0].start <= address;
}

/* A job can reserve terabytes that it never touches. */
static void list_pieces(const struct hs_target *target, const hs_ranges *skipped, hs_ranges *pieces)
{
    HS_AUTO_VEC hs_ranges heap = {0};
    hs_vec_each (mapping, &target->mappings)
        if (hs_mapping_is_heap(mapping))
            hs_ranges_append(&heap, mapping->range);
    hs_ranges_intersect(&heap, &target->copied);
    hs_ranges_subtract(&heap, skipped);
    hs_vec_each (range, &heap)
        for (hs_addr at = range->start; at < range->end; at += PIECE_BYTES)
            hs_vec_push(pieces, (struct hs_range){at, HS_MIN(range->end, at + PIECE_BYTES)});
}

struct piece_search {
    struct search search;
    const struct hs_block_list *blocks;
    const struct hs_range *pieces;
    addresses found[PIECES_PER_TICK];
};

/* Whether the walk has found an object at the start of `data`, or after a shared pointer's counts there. */
static bool is_walked(const struct hs_graph *graph, struct hs_range data)
{
    return hs_graph_find(graph, data.start) != HS_NO_NODE ||
           (hs_range_size(data) > SHARED_COUNTS_BYTES &&
            hs_graph_find(graph, data.start + SHARED_COUNTS_BYTES) != HS_NO_NODE);
}

/* Each object has an allocation to itself. Where graphs are kept, most of the heap is in known ones. */
static void scan_between_walked(const struct search *search, const struct hs_block_list *blocks,
                                struct hs_range rest)
{
    for (size_t block = hs_block_find(blocks, rest.start, HS_NO_BLOCK);
         block < hs_block_count(blocks) && hs_block_range(blocks, block).end <= rest.end; block++) {
        struct hs_range range = hs_block_range(blocks, block);
        if (hs_block_is_live(blocks, block) && hs_range_size(range) <= LARGEST_SKIPPED_OBJECT &&
            is_walked(search->torch->graph, hs_block_data(blocks, block))) {
            scan(search, (struct hs_range){rest.start, range.start});
            rest.start = range.end;
        }
    }
    scan(search, rest);
}

static void search_piece(void *context, size_t index, size_t worker)
{
    (void)worker;
    struct piece_search *pieces = context;
    struct search search = pieces->search;
    struct hs_torch own = hs_torch_new_cursor(search.torch, NULL);
    search.torch = &own;
    search.candidates = &pieces->found[index];
    scan_between_walked(&search, pieces->blocks, pieces->pieces[index]);
}

/* Lists, in order, what may be objects that have no node. */
static struct hs_error *find_candidates(struct hs_torch *torch, const struct hs_block_list *blocks,
                                        const hs_ranges *skipped, const struct hs_progress *progress,
                                        addresses *candidates)
{
    struct piece_search search = {.search.torch = torch, .blocks = blocks};
    if (!make_filter(&search.search))
        return hs_error_no_memory();
    HS_AUTO_FREE __attribute__((unused)) struct hs_scan_filter *filter = search.search.filter;
    HS_AUTO_VEC hs_ranges pieces = {0};
    list_pieces(torch->target, skipped, &pieces);
    for (size_t first = 0; first < pieces.count; first += PIECES_PER_TICK) {
        HS_TRY(hs_progress_tick(progress, STAGE));
        search.pieces = pieces.items + first;
        hs_parallel(HS_MIN(pieces.count - first, PIECES_PER_TICK), search_piece, &search);
        for (addresses *found = search.found; found < search.found + PIECES_PER_TICK; found++) {
            hs_vec_append(candidates, found);
            hs_vec_deinit(found);
        }
    }
    return NULL;
}

struct hs_error *hs_torch_scan_heap(struct hs_torch *torch, const struct hs_block_list *blocks,
                                    const hs_ranges *pools, const struct hs_progress *progress)
{
    hs_ranges *data = &torch->walk->large_data;
    hs_vec_each (block, &torch->graph->blocks)
        if (block->class == HS_BLOCK_ARRAY && block->size >= LARGE_ARRAY)
            hs_torch_skip_in_scan(torch,
                                  (struct hs_range){block->address, (hs_addr)block->address + block->size});
    HS_AUTO_VEC hs_ranges skipped = {0};
    HS_AUTO_VEC addresses candidates = {0};
    hs_ranges_unite(&skipped, data);
    hs_ranges_unite(&skipped, pools);
    HS_TRY(find_candidates(torch, blocks, &skipped, progress, &candidates));
    /* What turns up is walked soon, so that the data of those storages is left out in turn. */
    hs_addr walked = 0;
    hs_vec_each (object, &candidates) {
        if (hs_graph_find(torch->graph, *object) != HS_NO_NODE)
            continue;
        if (*object - walked >= BYTES_PER_WALK) {
            HS_TRY(hs_graph_expand(torch->graph, progress));
            walked = *object;
        }
        struct hs_class *class = is_in_data(data, *object) ? NULL : hs_torch_class_at(torch, *object);
        if (class && hs_graph_find(torch->graph, *object) == HS_NO_NODE &&
            hs_torch_object_fits(torch, class, *object))
            hs_torch_node(torch, class, *object);
    }
    return hs_graph_expand(torch->graph, progress);
}
