#include "native/scan/sources.h"

#include "target/modules.h"
#include "target/proc/maps.h"

/* A leaf function may keep its variables this far below the stack pointer. */
#define RED_ZONE UINT64_C(128)
/* The C library's record of a thread lies on one side of the thread pointer, and its variables on the other.
 */
#define THREAD_LOCAL_REACH (16 * HS_KIB)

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

static void add_globals(struct hs_block_owners *owners, hs_ranges *scanned)
{
    struct hs_target *target = owners->pointers->target;
    const struct hs_module *interpreter = NULL;
    hs_target_symbol(target, "Py_GetVersion", &interpreter);
    for (uint32_t module = 0; module < target->modules.count; module++) {
        enum hs_source_kind kind =
            &target->modules.items[module] == interpreter ? HS_FROM_INTERPRETER : HS_FROM_GLOBALS;
        HS_AUTO_VEC hs_ranges data = {0};
        hs_module_data_ranges(target, &target->modules.items[module], &data);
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

static void add_opaque_objects(struct hs_block_owners *owners, hs_node_pointers *from_objects)
{
    struct hs_pointers *pointers = owners->pointers;
    hs_vec_each (opaque, &pointers->graph->opaque) {
        size_t known = pointers->to_nodes.count;
        struct hs_range range = {opaque->address, opaque->address + opaque->size};
        add_source(owners, (struct hs_pointer_source){
                               HS_FROM_OBJECT, {opaque->owner}, hs_pointers_scan(pointers, range, true)});
        for (size_t index = known; index < pointers->to_nodes.count; index++)
            hs_vec_push(from_objects,
                        (struct hs_node_pointer){opaque->owner, pointers->to_nodes.items[index].node});
        pointers->to_nodes.count = known;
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

void hs_sources_add_walked_objects(struct hs_block_owners *owners)
{
    struct hs_pointers *pointers = owners->pointers;
    hs_vec_each (block, &pointers->graph->blocks) {
        if (!may_own_blocks(pointers->graph, block))
            continue;
        struct hs_pointer_run run = hs_pointers_scan(
            pointers, (struct hs_range){block->address, (hs_addr)block->address + block->size}, false);
        pointers->list.count = run.first;
        for (uint32_t index = run.first; index < run.first + run.count; index++)
            if (!owners->routes[pointers->list.items[index].block].is_settled)
                pointers->list.items[pointers->list.count++] = pointers->list.items[index];
        run.count = (uint32_t)pointers->list.count - run.first;
        add_source(owners, (struct hs_pointer_source){HS_FROM_OBJECT, {block->owner}, run});
    }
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
