/* Finds the tensors, storages and autograd nodes that no walk reaches, by scanning the heap for vtables. */
#include "base/ranges.h"
#include "target/modules.h"
#include "torch/state.h"

#define BYTES_PER_TICK (32 * HS_MIB)
#define MOST_SAMPLED_BYTES (128 * HS_MIB)
#define LARGE_ARRAY (64 * HS_KIB)

enum {
    /* The filter has a byte for each 64 kB of addresses, and wraps around. */
    FILTER_SHIFT = 16,
    FILTER_SIZE = 1 << 16,
    ENOUGH_SAMPLES = 16,
};

struct census {
    struct hs_torch *torch;
    struct hs_range vtables;
    uint8_t *filter;
    void (*found)(struct hs_torch *torch, struct hs_class *class, hs_addr object);
};

static void admit(struct census *census, struct hs_range range)
{
    census->vtables.start = HS_MIN(census->vtables.start, range.start);
    census->vtables.end = HS_MAX(census->vtables.end, range.end);
    uint64_t first = range.start >> FILTER_SHIFT;
    for (uint64_t slot = first; slot <= range.end >> FILTER_SHIFT && slot - first < FILTER_SIZE; slot++)
        census->filter[slot % FILTER_SIZE] = 1;
}

/* Vtables are relocated, so they lie in a module's writable data, or in the mapping just before it. */
static bool make_filter(struct census *census)
{
    const struct hs_target *target = census->torch->target;
    census->vtables = (struct hs_range){UINT64_MAX, 0};
    census->filter = hs_alloc(FILTER_SIZE, 1);
    for (size_t index = 1; census->filter && index < target->mappings.count; index++) {
        const struct hs_mapping *mapping = &target->mappings.items[index];
        if (!(mapping->flags & HS_MAPPING_WRITE) || !hs_module_at(target, mapping->range.start))
            continue;
        if (mapping->flags & HS_MAPPING_FILE)
            admit(census, mapping->range);
        if (!(mapping[-1].flags & (HS_MAPPING_EXECUTE | HS_MAPPING_WRITE)))
            admit(census, mapping[-1].range);
    }
    return census->filter;
}

/*
 * Freeing an object leaves its counts at 0, or has malloc write over its vtable. So does destroying it while
 * weak pointers remain, and one under construction has no count yet.
 */
static void consider(const struct census *census, hs_addr object, hs_addr vtable)
{
    struct hs_torch *torch = census->torch;
    if (torch->graph && hs_graph_find(torch->graph, object) != HS_NO_NODE)
        return;
    bool points_to_itself = torch->fields.node.self.size &&
                            hs_number_at(torch->memory, object, torch->fields.node.self) == object;
    if (!points_to_itself && !hs_torch_intrusive_counts(torch, object).strong)
        return;
    struct hs_class *class = hs_torch_class(torch, vtable);
    if (class && class->kind != HS_KIND_NATIVE && hs_torch_references(torch, class, object))
        census->found(torch, class, object);
}

static void scan(const struct census *census, struct hs_range range)
{
    struct hs_memory *memory = census->torch->memory;
    /* A snapshot has all its heap in the table, and what it lacks was never touched or is tensor data. */
    bool is_loaded = census->torch->target->source == HS_SOURCE_SNAPSHOT;
    const uint8_t *filter = census->filter;
    hs_addr lowest = census->vtables.start;
    uint64_t span = census->vtables.end - lowest;
    for (hs_addr at = hs_align_up(range.start, HS_ALLOCATION_ALIGNMENT); at < range.end;) {
        hs_addr end = HS_MIN(range.end, hs_align_down(at, HS_GRANULE) + HS_GRANULE);
        const uint8_t *bytes = is_loaded ? hs_memory_loaded(memory, at) : hs_memory_at(memory, at);
        for (size_t offset = 0; bytes && offset < end - at; offset += HS_ALLOCATION_ALIGNMENT) {
            __builtin_prefetch(bytes + offset + HS_SCAN_AHEAD);
            hs_addr word = hs_word(bytes, offset);
            if (!HS_LIKELY(!(filter[(word >> FILTER_SHIFT) % FILTER_SIZE] & (word - lowest < span))))
                consider(census, at + offset, word);
        }
        at = end;
    }
}

static bool has_enough_samples(const struct hs_torch *torch)
{
    return torch->fits[HS_KIND_TENSOR].checked >= ENOUGH_SAMPLES &&
           torch->fits[HS_KIND_STORAGE].checked >= ENOUGH_SAMPLES &&
           torch->fits[HS_KIND_AUTOGRAD].checked >= ENOUGH_SAMPLES;
}

/* A chunk's header may lie over a freed object. That leaves the vtable, and its size passes for the count. */
static void sample_unless_stale(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    if (hs_torch_references(torch, class, object) < HS_SMALLEST_ALLOCATION)
        hs_torch_sample(torch, class, object);
}

void hs_torch_sample_heap(struct hs_torch *torch)
{
    struct census census = {.torch = torch, .found = sample_unless_stale};
    uint64_t left = make_filter(&census) ? MOST_SAMPLED_BYTES : 0;
    hs_vec_each (mapping, &torch->target->mappings) {
        for (hs_addr at = mapping->range.start;
             at < mapping->range.end && left && hs_mapping_is_heap(mapping) && !has_enough_samples(torch);
             at += HS_GRANULE, left -= HS_GRANULE)
            scan(&census, (struct hs_range){at, at + HS_GRANULE});
    }
    hs_free(census.filter);
}

static void adopt(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    /* Node is abstract: only its destructor leaves an object with that vtable. */
    bool is_destroyed = class->is_whole && class->plan->shape == torch->fields.node.shape;
    if (!is_destroyed && hs_torch_object_fits(torch, class, object))
        hs_torch_node(torch, class, object);
}

/* The data to leave out is a binary heap with the lowest start first, since the scan itself adds to it. */
void hs_torch_leave_out(struct hs_torch *torch, struct hs_range data)
{
    hs_ranges *heap = &torch->large_data;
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
static struct hs_error *scan_range(struct census *census, struct hs_range range,
                                   const struct hs_progress *progress)
{
    struct hs_torch *torch = census->torch;
    while (range.start < range.end) {
        struct hs_range piece = next_piece(&torch->large_data, range);
        scan(census, piece);
        HS_TRY(hs_progress_tick(progress, "looking for tensors that only C++ holds"));
        HS_TRY(hs_graph_expand(torch->graph, progress));
        range.start = piece.end;
    }
    return NULL;
}

struct hs_error *hs_torch_census(struct hs_torch *torch, const struct hs_progress *progress)
{
    struct census census = {.torch = torch, .found = adopt};
    if (!make_filter(&census))
        return hs_error_no_memory();
    HS_AUTO_FREE __attribute__((unused)) uint8_t *filter = census.filter;
    hs_vec_each (block, &torch->graph->blocks)
        if (block->class == HS_BLOCK_ARRAY && block->size >= LARGE_ARRAY)
            hs_torch_leave_out(torch,
                               (struct hs_range){block->address, (hs_addr)block->address + block->size});
    HS_AUTO_VEC hs_ranges heap = {0};
    list_heap(torch->target, &heap);
    hs_vec_each (range, &heap)
        HS_TRY(scan_range(&census, *range, progress));
    return NULL;
}
