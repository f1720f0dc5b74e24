#include "analysis/heap.h"

#include "analysis/notes.h"
#include "analysis/user_code.h"
#include "base/parallel.h"
#include "base/prefetch.h"
#include "base/units.h"
#include "graph/roots.h"
#include "native/mapped.h"
#include "target/proc/maps.h"

/* Smaller buffers come from pages that were in use before. */
#define SMALLEST_UNTOUCHED (128 * HS_KIB)

enum {
    MOST_EXCEPTION_PARTS = 4096,
    PREFETCHED_BYTES = 4 * HS_CACHE_LINE, /* a TensorImpl */
};

static void add_failed_frame(struct hs_heap *heap, hs_node frame)
{
    struct hs_code_place place = {0};
    if (!hs_python_place(heap->python, frame, &place) || !place.function)
        return;
    hs_graph_add_root(&heap->graph, frame, HS_ROOT_FRAME,
                      hs_arena_printf(&heap->graph.arena, "%s()", place.function));
    hs_vec_push(&heap->failed_frames, frame);
}

/* The user knows the failed frames' variables as train().losses, not as part of a traceback. */
static void root_failed_frames(struct hs_heap *heap)
{
    const struct hs_attachment *note = hs_target_attachment(heap->target, HS_NOTE_EXCEPTION);
    bool is_noted = note && note->size == sizeof(hs_addr);
    heap->failure = is_noted ? hs_graph_find(&heap->graph, hs_word(note->bytes, 0)) : HS_NO_NODE;
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    HS_AUTO_VEC hs_nodes queue = {0};
    if (heap->failure != HS_NO_NODE)
        hs_vec_push(&queue, heap->failure);
    for (size_t next = 0; next < queue.count && next < MOST_EXCEPTION_PARTS; next++) {
        hs_node part = queue.items[next];
        hs_graph_each_edge (edge, &heap->graph, part) {
            hs_node child = hs_heap_content(heap, edge);
            if (child == HS_NO_NODE || hs_map_find(&seen, child) || !hs_map_set(&seen, child, true))
                continue;
            if (hs_heap_role(heap, child) == HS_ROLE_EXCEPTION)
                hs_vec_push(&queue, child);
            else if (hs_heap_role(heap, child) == HS_ROLE_FRAME)
                add_failed_frame(heap, child);
        }
    }
}

struct beginning {
    struct hs_heap *heap;
    struct hs_error *error;
};

static void queue_roots(void *context)
{
    struct beginning *beginning = context;
    struct hs_heap *heap = beginning->heap;
    beginning->error = heap->torch ? hs_torch_begin(heap->torch, &heap->graph) : NULL;
    if (!beginning->error)
        beginning->error = hs_python_begin(heap->python, &heap->graph);
}

static void list_allocations(void *context)
{
    struct hs_heap *heap = ((struct beginning *)context)->heap;
    hs_native_list_allocations(&heap->native, heap->target, hs_python_layout(heap->python));
}

/* One thread's. */
struct cursors {
    struct hs_python *python;
    struct hs_torch *torch;
};

static void destroy_cursors(struct cursors *cursors)
{
    hs_torch_destroy(cursors->torch);
    hs_python_destroy(cursors->python);
}

/* The pair is whole unless this gives false. Destroy it either way. */
static bool clone_cursors(const struct hs_heap *heap, struct cursors *cursors)
{
    cursors->python = hs_python_clone(heap->python);
    cursors->torch = heap->torch && cursors->python ? hs_torch_clone(heap->torch, cursors->python) : NULL;
    return cursors->python && (cursors->torch || !heap->torch);
}

static struct hs_error *add_desks(struct hs_heap *heap, struct cursors cursors[HS_MOST_WORKERS])
{
    for (size_t index = 0, count = hs_parallel_workers(); index < count; index++) {
        struct hs_graph *desk = clone_cursors(heap, &cursors[index]) ? hs_graph_add_desk(&heap->graph) : NULL;
        if (!desk)
            return hs_error_no_memory();
        hs_python_join_walk(cursors[index].python, desk);
        if (heap->torch)
            hs_torch_join_walk(cursors[index].torch, desk);
    }
    return NULL;
}

/* Measuring what workers have copied takes the address of every object. */
static bool has_copying_workers(const struct hs_target *target)
{
    hs_vec_each (child, &target->children)
        if (child->copied.count)
            return true;
    return false;
}

static struct hs_error *walk(struct hs_heap *heap, const struct hs_progress *progress)
{
    struct hs_allocations *allocations = &heap->native.allocations;
    HS_TRY(hs_graph_expand(&heap->graph, progress));
    hs_python_stop_folding(heap->python);
    HS_TRY(hs_graph_expand(&heap->graph, progress));
    hs_python_adopt_containers(heap->python, &allocations->blocks);
    HS_TRY(hs_graph_expand(&heap->graph, progress));
    HS_AUTO_VEC hs_ranges pools = {0};
    hs_vec_each (pool, &allocations->pools)
        hs_ranges_append(&pools, pool->range);
    if (heap->torch)
        HS_TRY(hs_torch_finish(heap->torch, &allocations->blocks, &pools, progress));
    return hs_native_take_census(&heap->native, heap->target, heap->python, &heap->graph, progress);
}

static struct hs_error *walk_on_all_cores(struct hs_heap *heap, const struct hs_progress *progress)
{
    struct cursors cursors[HS_MOST_WORKERS] = {0};
    struct hs_error *error = add_desks(heap, cursors);
    error = error ? error : walk(heap, progress);
    heap->graph.desks.count = 0;
    for (size_t index = 0; index < HS_MOST_WORKERS; index++)
        destroy_cursors(&cursors[index]);
    return error;
}

static struct hs_error *build(struct hs_heap *heap, const struct hs_progress *progress)
{
    HS_TRY(hs_graph_init(&heap->graph));
    HS_TRY(hs_python_open(heap->target, progress, &heap->python));
    HS_TRY(hs_torch_open(heap->target, heap->python, progress, &heap->torch));
    HS_TRY(hs_numpy_open(heap->target, heap->python, &heap->graph, &heap->numpy));
    hs_allocators_of(heap->target);
    if (heap->is_folded)
        hs_python_fold_records(heap->python, &heap->native.allocations.starts);
    else
        hs_python_defer_records(heap->python);
    struct beginning beginning = {.heap = heap};
    hs_parallel_pair(queue_roots, list_allocations, &beginning);
    HS_TRY(beginning.error);
    HS_TRY(walk_on_all_cores(heap, progress));
    hs_mapped_assign(heap->target, &heap->native, &heap->graph);
    return NULL;
}

static void add_native_share(struct hs_heap *heap, hs_node node, uint64_t bytes)
{
    if (heap->native_shares.count && hs_vec_last(&heap->native_shares)->node == node)
        hs_vec_last(&heap->native_shares)->bytes += bytes;
    else
        hs_vec_push(&heap->native_shares, (struct hs_native_share){node, bytes});
}

/* A file's pages come and go as it is read, so they do not count. */
static void add_untouched_share(struct hs_heap *heap, hs_node node, hs_addr address, uint64_t size,
                                bool is_tensor)
{
    const struct hs_mapping *mapping = hs_target_mapping_at(heap->target, address);
    if (!heap->target->resident.count || !mapping ||
        !(hs_mapping_is_anonymous(mapping) || hs_mapping_is_shared_memory(mapping)))
        return;
    int64_t bytes =
        (int64_t)(size - hs_target_resident_in(heap->target, (struct hs_range){address, address + size}));
    if (bytes)
        hs_vec_push(&heap->untouched_shares,
                    (struct hs_untouched_share){node, {is_tensor ? bytes : 0, is_tensor ? 0 : bytes}});
}

static void measure_blocks(struct hs_heap *heap)
{
    heap->host_bytes = heap->graph.unlisted_bytes.items;
    hs_vec_each (block, &heap->graph.blocks) {
        heap->host_bytes[block->owner] += block->size;
        if (block->class >= HS_BLOCK_NATIVE)
            add_native_share(heap, block->owner, block->size);
        if (block->size >= SMALLEST_UNTOUCHED)
            add_untouched_share(heap, block->owner, block->address, block->size, false);
    }
    hs_vec_each (file, &heap->resources) {
        if (file->kind == HS_RESOURCE_MEMORY_FILES && file->node != HS_NO_NODE) {
            heap->host_bytes[file->node] += (uint64_t)file->bytes;
            add_native_share(heap, file->node, (uint64_t)file->bytes);
        }
    }
}

static struct hs_error *measure_payloads(struct hs_heap *heap)
{
    size_t count = heap->graph.nodes.count;
    heap->retained = hs_alloc_faulted(count, sizeof(*heap->retained));
    heap->payload_of = hs_alloc(count, sizeof(*heap->payload_of));
    heap->payload_bytes = hs_alloc(heap->graph.payloads.count + 1, sizeof(*heap->payload_bytes));
    if (!heap->retained || !heap->payload_of || !heap->payload_bytes)
        return hs_error_no_memory();
    uint32_t owners = 0;
    hs_vec_each (payload, &heap->graph.payloads) {
        if (!heap->payload_of[payload->owner])
            heap->payload_of[payload->owner] = ++owners;
        heap->payload_bytes[heap->payload_of[payload->owner]] += payload->size;
        heap->retained[payload->owner] += payload->size;
        if (payload->size >= SMALLEST_UNTOUCHED &&
            strcmp(heap->graph.devices.items[payload->device], "cpu") == 0)
            add_untouched_share(heap, payload->owner, payload->address, payload->size, true);
    }
    return NULL;
}

static void measure_retained(struct hs_heap *heap)
{
    const hs_node *order = heap->dominators.order;
    for (size_t index = heap->dominators.count; index-- > 1;) {
        hs_node ahead = order[index > HS_HEAP_LOOKAHEAD ? index - HS_HEAP_LOOKAHEAD : 0];
        __builtin_prefetch(&heap->retained[ahead]);
        __builtin_prefetch(&heap->host_bytes[ahead]);
        __builtin_prefetch(&heap->dominators.parent[ahead]);
        hs_node node = order[index];
        heap->retained[node] += heap->host_bytes[node];
        heap->retained[heap->dominators.parent[node]] += heap->retained[node];
    }
}

struct rooting {
    struct hs_heap *heap;
    struct hs_root_check check;
    struct hs_error *error;
};

static void find_roots(void *context)
{
    struct rooting *rooting = context;
    rooting->error = hs_graph_settle_roots(&rooting->heap->graph, &rooting->check);
}

static void measure_meanwhile(void *context)
{
    measure_blocks(((struct rooting *)context)->heap);
}

struct hs_error *hs_heap_trace_native(struct hs_heap *heap)
{
    return hs_native_trace(&heap->native);
}

struct hs_error *hs_heap_settle(struct hs_heap *heap)
{
    hs_native_publish(&heap->native);
    hs_resources_find(heap->target, heap->python, &heap->graph, &heap->resources);
    root_failed_frames(heap);
    hs_root_coroutines(&heap->graph, heap->python);
    hs_graph_trim(&heap->graph);
    struct rooting rooting = {.heap = heap};
    hs_parallel_pair(find_roots, measure_meanwhile, &rooting);
    HS_TRY(rooting.error);
    if (heap->is_folded)
        hs_vec_deinit(&heap->graph.blocks);
    HS_TRY(hs_dominators_init(&heap->dominators, &heap->graph, &heap->referrers));
    HS_TRY(measure_payloads(heap));
    measure_retained(heap);
    const struct hs_root_check *check = &rooting.check;
    if (check->overcounted)
        hs_warn(
            &heap->target->warnings,
            "Objects with more referrers than their reference count allows: %s, such as the %s at 0x%llx. "
            "They were probably changing during the pause; a holder may be named for one that it has let go.",
            hs_count_label((int64_t)check->overcounted).text,
            hs_graph_type(&heap->graph, check->example)->name,
            (unsigned long long)hs_graph_address(&heap->graph, check->example));
    return NULL;
}

struct hs_error *hs_heap_create(struct hs_target *target, enum hs_heap_use use,
                                const struct hs_progress *progress, struct hs_heap **heap)
{
    *heap = hs_alloc(1, sizeof(**heap));
    if (!*heap)
        return hs_error_no_memory();
    (*heap)->target = target;
    (*heap)->is_folded = use == HS_HEAP_FOR_REPORT && !has_copying_workers(target);
    struct hs_error *error = build(*heap, progress);
    if (error) {
        hs_heap_destroy(*heap);
        *heap = NULL;
    }
    return error;
}

void hs_heap_destroy(struct hs_heap *heap)
{
    if (!heap)
        return;
    hs_vec_deinit(&heap->native_shares);
    hs_vec_deinit(&heap->untouched_shares);
    hs_vec_deinit(&heap->resources);
    hs_native_deinit(&heap->native);
    hs_free(heap->payload_bytes);
    hs_free(heap->payload_of);
    hs_free(heap->holder_of);
    hs_free(heap->retained);
    hs_vec_deinit(&heap->failed_frames);
    hs_dominators_deinit(&heap->dominators);
    hs_referrers_deinit(&heap->referrers);
    if (heap->numpy)
        hs_numpy_destroy(heap->numpy);
    if (heap->torch)
        hs_torch_destroy(heap->torch);
    if (heap->python)
        hs_python_destroy(heap->python);
    hs_graph_deinit(&heap->graph);
    hs_free(heap);
}

struct hs_error *hs_heap_init_clone(struct hs_heap *clone, const struct hs_heap *heap)
{
    struct cursors cursors;
    bool is_whole = clone_cursors(heap, &cursors);
    *clone = *heap;
    clone->python = cursors.python;
    clone->torch = cursors.torch;
    return is_whole ? NULL : hs_error_no_memory();
}

void hs_heap_deinit_clone(struct hs_heap *clone)
{
    destroy_cursors(&(struct cursors){clone->python, clone->torch});
}

void hs_heap_prefetch(const struct hs_heap *heap, size_t node)
{
    if (node >= heap->graph.nodes.count || hs_heap_kind(heap, (hs_node)node) != HS_KIND_TENSOR)
        return;
    hs_addr address = hs_graph_address(&heap->graph, (hs_node)node);
    hs_prefetch(hs_memory_loaded(&heap->target->memory, address), PREFETCHED_BYTES);
}

bool hs_heap_tensor_facts(const struct hs_heap *heap, hs_node node, struct hs_tensor_facts *facts)
{
    bool may_be_tensor =
        hs_heap_role(heap, node) == HS_ROLE_TENSOR || hs_heap_kind(heap, node) == HS_KIND_TENSOR;
    return heap->torch && may_be_tensor && hs_torch_tensor_facts(heap->torch, node, facts);
}

bool hs_heap_has_history(const struct hs_heap *heap, hs_node node)
{
    struct hs_tensor_facts facts;
    return hs_heap_tensor_facts(heap, node, &facts) && facts.grad_fn != HS_NO_NODE;
}

int64_t hs_heap_length(const struct hs_heap *heap, hs_node node)
{
    if (hs_heap_kind(heap, node) != HS_KIND_OBJECT)
        return HS_UNKNOWN;
    return hs_python_length(heap->python, hs_graph_address(&heap->graph, node));
}

int64_t hs_heap_capacity(const struct hs_heap *heap, hs_node node)
{
    if (hs_heap_kind(heap, node) != HS_KIND_OBJECT)
        return HS_UNKNOWN;
    return hs_python_capacity(heap->python, hs_graph_address(&heap->graph, node));
}

hs_node hs_heap_follow(const struct hs_heap *heap, hs_node node, enum hs_spelling spelling)
{
    hs_graph_each_edge (edge, &heap->graph, node)
        if (hs_edge_spelling(heap->graph.edge_labels.items[edge]) == spelling &&
            hs_heap_content(heap, edge) != HS_NO_NODE)
            return heap->graph.edge_targets.items[edge];
    return HS_NO_NODE;
}
