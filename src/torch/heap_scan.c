#include "torch/heap_scan.h"

#include "base/ranges.h"
#include "target/modules.h"
#include "target/scan.h"
#include "torch/check.h"
#include "torch/nodes.h"
#include "torch/objects.h"

#define BYTES_PER_TICK (32 * HS_MIB)
#define MOST_SAMPLED_BYTES (128 * HS_MIB)
#define LARGE_ARRAY (64 * HS_KIB)

enum {
    ENOUGH_SAMPLES = 16,
};

struct search {
    struct hs_torch *torch;
    struct hs_range vtables;
    struct hs_scan_filter *filter;
    void (*found)(struct hs_torch *torch, struct hs_class *class, hs_addr object);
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
    if (class && class->kind != HS_KIND_NATIVE && hs_torch_references(torch, class, object))
        search->found(torch, class, object);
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
    return torch->cache.fits[HS_KIND_TENSOR].checked >= ENOUGH_SAMPLES &&
           torch->cache.fits[HS_KIND_STORAGE].checked >= ENOUGH_SAMPLES &&
           torch->cache.fits[HS_KIND_AUTOGRAD].checked >= ENOUGH_SAMPLES;
}

/* A chunk's size may overwrite a freed object's count and leave its vtable, so large counts are skipped. */
static void sample_unless_stale(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    if (hs_torch_references(torch, class, object) < HS_SMALLEST_ALLOCATION)
        hs_torch_sample(torch, class, object);
}

void hs_torch_sample_heap(struct hs_torch *torch)
{
    struct search search = {.torch = torch, .found = sample_unless_stale};
    uint64_t left = make_filter(&search) ? MOST_SAMPLED_BYTES : 0;
    hs_vec_each (mapping, &torch->target->mappings) {
        for (hs_addr at = mapping->range.start;
             at < mapping->range.end && left && hs_mapping_is_heap(mapping) && !has_enough_samples(torch);
             at += HS_GRANULE, left -= HS_GRANULE)
            scan(&search, (struct hs_range){at, at + HS_GRANULE});
    }
    hs_free(search.filter);
}

static void add_unreached(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    /* Node is abstract: only its destructor leaves an object with that vtable. */
    bool is_destroyed = class->is_whole && class->map->shape == torch->fields->node.shape;
    if (!is_destroyed && hs_torch_object_fits(torch, class, object))
        hs_torch_node(torch, class, object);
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

/* The next piece of `range` that holds no known data. Data that is passed is dropped. */
static struct hs_range next_piece(hs_ranges *data, struct hs_range range)
{
    for (; data->count && data->items[0].start <= range.start; drop_lowest(data)) {
        if (data->items[0].end > range.end)
            return (struct hs_range){range.end, range.end};
        range.start = HS_MAX(range.start, data->items[0].end);
    }
    range.end = HS_MIN(range.end, range.start + BYTES_PER_TICK);
    if (data->count)
        range.end = HS_MIN(range.end, data->items[0].start);
    return range;
}

/* A job can reserve terabytes that it never touches. */
static void list_heap(const struct hs_target *target, hs_ranges *heap)
{
    hs_vec_each (mapping, &target->mappings)
        if (hs_mapping_is_heap(mapping))
            hs_ranges_append(heap, mapping->range);
    hs_ranges_intersect(heap, &target->copied);
}

/* What each piece turns up is walked at once, so that the data of those storages is left out in turn. */
static struct hs_error *scan_range(struct search *search, struct hs_range range,
                                   const struct hs_progress *progress)
{
    struct hs_torch *torch = search->torch;
    while (range.start < range.end) {
        struct hs_range piece = next_piece(&torch->walk->large_data, range);
        scan(search, piece);
        HS_TRY(hs_progress_tick(progress, "looking for tensors that only C++ holds"));
        HS_TRY(hs_graph_expand(torch->graph, progress));
        range.start = piece.end;
    }
    return NULL;
}

struct hs_error *hs_torch_scan_heap(struct hs_torch *torch, const struct hs_progress *progress)
{
    struct search search = {.torch = torch, .found = add_unreached};
    if (!make_filter(&search))
        return hs_error_no_memory();
    HS_AUTO_FREE __attribute__((unused)) struct hs_scan_filter *filter = search.filter;
    hs_vec_each (block, &torch->graph->blocks)
        if (block->class == HS_BLOCK_ARRAY && block->size >= LARGE_ARRAY)
            hs_torch_skip_in_scan(torch,
                                  (struct hs_range){block->address, (hs_addr)block->address + block->size});
    HS_AUTO_VEC hs_ranges heap = {0};
    list_heap(torch->target, &heap);
    hs_vec_each (range, &heap)
        HS_TRY(scan_range(&search, *range, progress));
    return NULL;
}
