#include "native/scan/sources.h"

#include "base/parallel.h"
#include "base/prefetch.h"
#include "native/scan/unset_fields.h"
#include "target/modules.h"
#include "target/proc/maps.h"

/* A leaf function may keep its variables this far below the stack pointer. */
#define RED_ZONE UINT64_C(128)
/* The C library's record of a thread lies on one side of the thread pointer, and its variables on the other.
 */
#define THREAD_LOCAL_REACH (16 * HS_KIB)

enum {
    BLOCKS_PER_SLICE = 1 << 14,
    PREFETCH_DISTANCE = 12,
};

/* Only what the process wrote can point into its heap. */
static struct hs_pointer_run scan_written(struct hs_pointers *pointers, struct hs_range range)
{
    const hs_ranges *copied = &pointers->target->copied;
    struct hs_pointer_run run = {(uint32_t)pointers->list.count, 0};
    for (size_t piece = hs_range_search(copied->items, copied->count, sizeof(*copied->items), 0, range.start);
         piece < copied->count && copied->items[piece].start < range.end; piece++)
        run.count += hs_pointers_scan(pointers, hs_range_common(range, copied->items[piece]), true).count;
    return run;
}

static void add_source(struct hs_block_owners *owners, struct hs_pointer_source source)
{
    if (source.run.count)
        hs_vec_push(&owners->sources, source);
}

static void add_range(struct hs_block_owners *owners, struct hs_pointer_source source, struct hs_range range,
                      hs_ranges *scanned)
{
    source.run = scan_written(owners->pointers, range);
    add_source(owners, source);
    hs_vec_push(scanned, range);
}

/* A dump also has pages that are as their files have them. Their constants can pass for pointers. */
static void list_unwritten(const struct hs_target *target, hs_ranges *unwritten)
{
    const struct hs_attachment *note = hs_target_attachment(target, HS_NOTE_UNWRITTEN);
    for (size_t at = 0; note && at + sizeof(struct hs_range) <= note->size; at += sizeof(struct hs_range)) {
        struct hs_range range = {hs_word(note->bytes, at), hs_word(note->bytes, at + sizeof(hs_addr))};
        if (range.start < range.end)
            hs_vec_push(unwritten, range);
    }
    hs_ranges_order(unwritten);
}

static void add_globals(struct hs_block_owners *owners, hs_ranges *scanned)
{
    struct hs_target *target = owners->pointers->target;
    const struct hs_module *interpreter = NULL;
    hs_target_symbol(target, "Py_GetVersion", &interpreter);
    HS_AUTO_VEC hs_ranges unwritten = {0};
    list_unwritten(target, &unwritten);
    for (uint32_t module = 0; module < target->modules.count; module++) {
        enum hs_source_kind kind =
            &target->modules.items[module] == interpreter ? HS_FROM_INTERPRETER : HS_FROM_GLOBALS;
        HS_AUTO_VEC hs_ranges data = {0};
        hs_module_data_ranges(target, &target->modules.items[module], &data);
        hs_ranges_subtract(&data, &unwritten);
        hs_vec_each (range, &data)
            add_range(owners, (struct hs_pointer_source){.kind = kind, .module = module},
                      hs_range_common(*range, target->modules.items[module].range), scanned);
    }
}

static void add_thread(struct hs_block_owners *owners, const struct hs_thread *thread, hs_ranges *scanned)
{
    const struct hs_target *target = owners->pointers->target;
    const struct hs_mapping *stack = hs_target_mapping_at(target, thread->stack_pointer);
    const struct hs_mapping *home = hs_target_mapping_at(target, thread->thread_pointer);
    struct hs_range frames = {0};
    if (stack) {
        frames = hs_range_common(stack->range,
                                 (struct hs_range){thread->stack_pointer - RED_ZONE, HS_ADDRESS_LIMIT});
        /* Below the stack pointer lies only what calls that have returned left behind. */
        hs_vec_push(scanned, (struct hs_range){stack->range.start, frames.start});
    }
    if (home) {
        struct hs_range locals =
            hs_range_common(home == stack ? frames : home->range,
                            (struct hs_range){thread->thread_pointer - THREAD_LOCAL_REACH,
                                              thread->thread_pointer + THREAD_LOCAL_REACH});
        add_range(owners, (struct hs_pointer_source){.kind = HS_FROM_THREAD_LOCAL}, locals, scanned);
        frames.end = home == stack ? locals.start : frames.end;
    }
    add_range(owners, (struct hs_pointer_source){.kind = HS_FROM_STACK}, frames, scanned);
}

static void add_fields(struct hs_block_owners *owners, hs_node object, struct hs_range range,
                       bool is_often_unset, hs_node_pointers *from_objects)
{
    struct hs_pointers *pointers = owners->pointers;
    size_t known = pointers->to_nodes.count;
    struct hs_pointer_run run = hs_pointers_scan(pointers, range, true);
    /* It must not count as a rival of the pointer that the block's true owner has. */
    if (is_often_unset && run.count && pointers->list.items[run.first].grade < HS_POINTER_INTERIOR)
        pointers->list.items[run.first].grade = HS_POINTER_INTERIOR;
    add_source(owners,
               (struct hs_pointer_source){
                   .kind = HS_FROM_OBJECT, .node = object, .run = run, .is_often_unset = is_often_unset});
    for (size_t index = known; index < pointers->to_nodes.count; index++)
        hs_vec_push(from_objects, (struct hs_node_pointer){object, pointers->to_nodes.items[index].node});
    pointers->to_nodes.count = known;
}

static int compare_opaque(const void *left, const void *right)
{
    return HS_ORDER(((const struct hs_opaque *)left)->address, ((const struct hs_opaque *)right)->address);
}

static void add_opaque_objects(struct hs_block_owners *owners, hs_node_pointers *from_objects)
{
    const struct hs_graph *graph = owners->pointers->graph;
    HS_CLEANUP(hs_unset_fields_deinit) struct hs_unset_fields unset = {0};
    hs_unset_fields_find(&unset, owners->pointers);
    HS_AUTO_VEC HS_VEC(struct hs_opaque) ordered = {0};
    hs_vec_append(&ordered, &graph->opaque);
    hs_vec_sort(&ordered, compare_opaque);
    hs_vec_each (opaque, &ordered) {
        struct hs_range rest = {opaque->address, opaque->address + opaque->size};
        for (uint64_t bits = hs_unset_fields_of(&unset, graph, opaque); bits; bits &= bits - 1) {
            hs_addr word = opaque->address + (hs_addr)__builtin_ctzll(bits) * sizeof(word);
            if (word + sizeof(word) > rest.end)
                break;
            add_fields(owners, opaque->owner, (struct hs_range){rest.start, word}, false, from_objects);
            rest.start = word + sizeof(word);
            add_fields(owners, opaque->owner, (struct hs_range){word, rest.start}, true, from_objects);
        }
        add_fields(owners, opaque->owner, rest, false, from_objects);
    }
}

void hs_sources_add_first(struct hs_block_owners *owners, hs_ranges *scanned, hs_node_pointers *from_objects)
{
    add_globals(owners, scanned);
    hs_vec_each (thread, &owners->pointers->target->threads)
        add_thread(owners, thread, scanned);
    add_opaque_objects(owners, from_objects);
}

/* A container's storage holds nothing but references, and an array's buffer nothing but its items. */
static bool may_own_blocks(const struct hs_graph *graph, const struct hs_block *block)
{
    enum hs_role role = hs_graph_role(graph, block->owner);
    return block->class == HS_BLOCK_TORCH ||
           (block->class == HS_BLOCK_PYTHON && role != HS_ROLE_SEQUENCE && role != HS_ROLE_MAPPING &&
            (block->size < HS_GRANULE || role != HS_ROLE_OTHER));
}

typedef HS_VEC(struct swept_source {
    hs_addr address;
    struct hs_pointer_source source;
}) swept_sources;

static int compare_swept(const void *left, const void *right)
{
    return HS_ORDER(((const struct swept_source *)left)->address,
                    ((const struct swept_source *)right)->address);
}

/* What one slice of the graph's blocks points to, of the native blocks that have no owner yet. */
struct swept {
    struct hs_pointers found;
    swept_sources sources;
};

struct sweep {
    const struct hs_block_owners *owners;
    struct swept *slices;
};

static void sweep_slice(void *context, struct hs_slice slice)
{
    const struct sweep *sweep = context;
    const struct hs_pointers *all = sweep->owners->pointers;
    const struct hs_block *blocks = all->graph->blocks.items;
    struct swept swept = {.found = {.target = all->target, .graph = all->graph, .blocks = all->blocks}};
    struct hs_pointers *found = &swept.found;
    for (const struct hs_block *block = blocks + slice.first; block < blocks + slice.end; block++) {
        if (block + PREFETCH_DISTANCE < blocks + slice.end)
            hs_prefetch(hs_memory_loaded(&all->target->memory, block[PREFETCH_DISTANCE].address),
                        2 * HS_CACHE_LINE);
        if (!may_own_blocks(all->graph, block))
            continue;
        struct hs_pointer_run run = hs_pointers_scan(
            found, (struct hs_range){block->address, (hs_addr)block->address + block->size}, false);
        found->list.count = run.first;
        for (uint32_t index = run.first; index < run.first + run.count; index++)
            if (!sweep->owners->routes[found->list.items[index].block].is_settled)
                found->list.items[found->list.count++] = found->list.items[index];
        run.count = (uint32_t)found->list.count - run.first;
        if (run.count)
            hs_vec_push(
                &swept.sources,
                (struct swept_source){
                    block->address,
                    {.kind = HS_FROM_OBJECT, .node = block->owner, .run = run, .is_understood = true}});
    }
    sweep->slices[slice.index] = swept;
}

void hs_sources_add_walked_objects(struct hs_block_owners *owners)
{
    struct hs_pointers *pointers = owners->pointers;
    size_t count = hs_slice_count(pointers->graph->blocks.count, BLOCKS_PER_SLICE);
    HS_AUTO_FREE struct swept *slices = hs_alloc(count + 1, sizeof(*slices));
    if (!slices)
        return;
    hs_parallel_slices(pointers->graph->blocks.count, BLOCKS_PER_SLICE, sweep_slice,
                       &(struct sweep){owners, slices});
    HS_AUTO_VEC swept_sources all = {0};
    for (struct swept *swept = slices; swept < slices + count; swept++) {
        size_t first = pointers->list.count;
        if (first + swept->found.list.count < UINT32_MAX &&
            hs_vec_append(&pointers->list, &swept->found.list))
            hs_vec_each (entry, &swept->sources) {
                entry->source.run.first += (uint32_t)first;
                hs_vec_push(&all, *entry);
            }
        hs_vec_deinit(&swept->sources);
        hs_pointers_deinit(&swept->found);
    }
    hs_vec_sort(&all, compare_swept);
    hs_vec_each (entry, &all)
        add_source(owners, entry->source);
}

void hs_sources_add_mappings(struct hs_block_owners *owners, const hs_ranges *known)
{
    HS_AUTO_VEC hs_ranges unknown = {0};
    hs_vec_each (mapping, &owners->pointers->target->mappings)
        if (hs_mapping_is_anonymous(mapping) && mapping->flags & HS_MAPPING_WRITE)
            hs_ranges_append(&unknown, mapping->range);
    hs_ranges_subtract(&unknown, known);
    hs_vec_each (range, &unknown)
        add_source(owners, (struct hs_pointer_source){.kind = HS_FROM_MAPPING,
                                                      .run = scan_written(owners->pointers, *range)});
}
