#include "native/native.h"

#include "base/parallel.h"
#include "native/arrow.h"
#include "native/scan/labels.h"
#include "native/scan/publish.h"
#include "native/scan/rows.h"
#include "native/scan/sources.h"

/* The objects that the walkers understand are scanned only if the blocks left over are this share of them. */
enum {
    SHARE_WORTH_A_SWEEP = 50
};

struct hs_native_scan {
    struct hs_native *native;
    struct hs_target *target;
    struct hs_python *python;
    struct hs_graph *graph;
    struct hs_claims claims;
    hs_ranges known; /* memory that is scanned as blocks or as a source, or that holds only data */
    struct hs_native_blocks blocks;
    struct hs_pointers pointers;
    hs_node_pointers from_objects;
    struct hs_block_owners owners;
    struct hs_cpp_types types;
    hs_node *node_of; /* for each block */
    uint32_t *labels;
    hs_new_edges edges;
};

static void destroy_scan(struct hs_native *native)
{
    struct hs_native_scan *scan = native->scan;
    if (!scan)
        return;
    hs_free(scan->node_of);
    hs_free(scan->labels);
    hs_vec_deinit(&scan->edges);
    hs_cpp_types_deinit(&scan->types);
    hs_block_owners_deinit(&scan->owners);
    hs_vec_deinit(&scan->from_objects);
    hs_pointers_deinit(&scan->pointers);
    hs_native_blocks_deinit(&scan->blocks);
    hs_vec_deinit(&scan->known);
    hs_claims_deinit(&scan->claims);
    hs_starts_deinit(&native->allocations.starts);
    hs_free(scan);
    native->scan = NULL;
}

void hs_native_list_allocations(struct hs_native *native, struct hs_target *target,
                                const struct hs_layout *python_layout)
{
    struct hs_allocations *allocations = &native->allocations;
    hs_block_list_init(&allocations->blocks, target, &native->warnings);
    allocations->has_pools =
        hs_pymalloc_find_pools(target, python_layout, &allocations->blocks, &allocations->pools);
    hs_starts_add_pools(&allocations->starts, &allocations->pools);
}

static bool has_all_roots(struct hs_target *target)
{
    if (target->source != HS_SOURCE_DUMP || hs_target_attachment(target, HS_NOTE_ALL_GLOBALS))
        return !target->missing_bytes && target->threads.count;
    hs_warn(
        &target->warnings,
        "This dump is from an older heapscope, which left out the globals of large libraries. It cannot tell "
        "what those keep, or whether native code has lost memory or leaked references. A new dump can.");
    return false;
}

static struct hs_error *list_blocks(struct hs_native_scan *scan, const struct hs_progress *progress)
{
    struct hs_native *native = scan->native;
    const struct hs_allocations *allocations = &native->allocations;
    hs_warnings_move(&scan->target->warnings, &native->warnings);
    hs_python_list_all_blocks(scan->python);
    scan->claims.starts = &native->allocations.starts;
    hs_claims_update(&scan->claims, scan->graph);
    bool is_listed =
        hs_census_list(&scan->target->memory, allocations, &scan->claims, &scan->blocks, &scan->known);
    native->is_complete = has_all_roots(scan->target) && is_listed && allocations->has_pools &&
                          allocations->blocks.allocators.items[0].reader && !allocations->blocks.is_partial;
    return hs_census_adopt_objects(scan->target, scan->python, scan->graph, &scan->claims, &scan->blocks,
                                   progress);
}

static uint64_t bytes_left_over(const struct hs_native_scan *scan)
{
    uint64_t bytes = 0;
    for (size_t block = 0; block < scan->blocks.list.count; block++)
        bytes += scan->owners.routes[block].is_settled ? 0 : scan->blocks.list.items[block].size;
    return bytes;
}

static void find_sources(void *context)
{
    struct hs_native_scan *scan = context;
    hs_sources_add_first(&scan->owners, &scan->known, &scan->from_objects);
    hs_pointers_discount_spare_capacity(&scan->pointers);
}

/* The weaker sources come in turn, and each gets only what those before it left. */
static void find_owners(struct hs_native_scan *scan)
{
    struct hs_block_owners *owners = &scan->owners;
    hs_block_owners_spread(owners);
    scan->native->is_swept = bytes_left_over(scan) > scan->claims.small_bytes / SHARE_WORTH_A_SWEEP;
    if (scan->native->is_swept) {
        hs_sources_add_walked_objects(owners);
        hs_block_owners_spread(owners);
    }
    if (!scan->native->is_complete)
        return;
    hs_ranges_order(&scan->known);
    hs_ranges_unite(&scan->known, &scan->claims.large);
    hs_sources_add_mappings(owners, &scan->known);
    hs_block_owners_spread(owners);
    if (scan->native->is_swept)
        hs_block_owners_spread_doubt(owners);
}

static void find_types(void *context)
{
    struct hs_native_scan *scan = context;
    hs_cpp_types_of_blocks(&scan->types, &scan->blocks);
}

static void assign_to_objects(void *context)
{
    struct hs_native_scan *scan = context;
    memset(scan->node_of, 0xff, scan->blocks.list.count * sizeof(*scan->node_of));
    hs_sharing_assign(&scan->owners, &scan->types, scan->graph, scan->node_of, &scan->edges);
}

static void label_blocks(void *context)
{
    struct hs_native_scan *scan = context;
    if (!hs_label_blocks(&scan->owners, &scan->types, scan->labels))
        memset(scan->labels, 0xff, scan->blocks.list.count * sizeof(*scan->labels));
}

static void publish_edges(void *context)
{
    struct hs_native_scan *scan = context;
    hs_publish_edges(&scan->owners, scan->node_of, &scan->from_objects, &scan->edges, scan->graph,
                     scan->native);
}

static void publish_blocks(void *context)
{
    struct hs_native_scan *scan = context;
    hs_publish_blocks(&scan->blocks, scan->node_of, &scan->claims, &scan->types, scan->graph, scan->native);
}

static struct hs_error *assign_nodes(struct hs_native_scan *scan)
{
    size_t count = scan->blocks.list.count;
    struct hs_native *native = scan->native;
    scan->node_of = hs_alloc(count + 1, sizeof(*scan->node_of));
    scan->labels = hs_alloc(count + 1, sizeof(*scan->labels));
    native->walked_nodes = scan->graph->nodes.count;
    native->is_pointed_to = hs_alloc(native->walked_nodes, sizeof(*native->is_pointed_to));
    if (!scan->node_of || !scan->labels || !native->is_pointed_to)
        return hs_error_no_memory();
    hs_parallel_pair(assign_to_objects, label_blocks, scan);
    hs_native_rows_assign(&scan->owners, &scan->types, scan->labels, scan->graph, scan->node_of, native);
    return NULL;
}

struct hs_error *hs_native_take_census(struct hs_native *native, struct hs_target *target,
                                       struct hs_python *python, struct hs_graph *graph,
                                       const struct hs_progress *progress)
{
    struct hs_native_scan *scan = native->scan = hs_alloc(1, sizeof(*scan));
    if (!scan)
        return hs_error_no_memory();
    *scan = (struct hs_native_scan){.native = native,
                                    .target = target,
                                    .python = python,
                                    .graph = graph,
                                    .pointers = {.target = target, .graph = graph, .blocks = &scan->blocks},
                                    .types = {.target = target, .names = &graph->arena}};
    HS_TRY(hs_progress_tick(progress, "finding the owners of native memory"));
    HS_TRY(list_blocks(scan, progress));
    return hs_pointers_scan_blocks(&scan->pointers) ? NULL : hs_error_no_memory();
}

struct hs_error *hs_native_trace(struct hs_native *native)
{
    struct hs_native_scan *scan = native->scan;
    uint64_t failures = hs_alloc_failures();
    if (!hs_block_owners_init(&scan->owners, &scan->pointers))
        return hs_error_no_memory();
    hs_parallel_pair(find_sources, find_types, scan);
    hs_packages_find(&scan->owners.packages, &scan->types, &scan->pointers, &native->allocations.blocks);
    if (!scan->owners.packages.of_block)
        return hs_error_no_memory();
    find_owners(scan);
    /* The rest takes each reached block to be listed after its parent. */
    return hs_alloc_failures() == failures ? assign_nodes(scan) : hs_error_no_memory();
}

void hs_native_publish(struct hs_native *native)
{
    struct hs_native_scan *scan = native->scan;
    hs_arrow_trim_buffers(&scan->blocks, &scan->types);
    hs_parallel_pair(publish_blocks, publish_edges, scan);
    hs_arrow_find_slices(&scan->blocks, scan->node_of, &scan->types, native);
    destroy_scan(native);
}

static int compare_roots(const void *node, const void *root)
{
    return HS_ORDER(*(const hs_node *)node, ((const struct hs_native_root *)root)->node);
}

const struct hs_native_root *hs_native_root_at(const struct hs_native *native, hs_node node)
{
    return native->roots.count ? bsearch(&node, native->roots.items, native->roots.count,
                                         sizeof(*native->roots.items), compare_roots)
                               : NULL;
}

void hs_native_deinit(struct hs_native *native)
{
    destroy_scan(native);
    hs_block_list_deinit(&native->allocations.blocks);
    hs_vec_deinit(&native->allocations.pools);
    hs_starts_deinit(&native->allocations.starts);
    hs_warnings_deinit(&native->warnings);
    hs_vec_deinit(&native->roots);
    hs_vec_deinit(&native->kinds);
    hs_vec_deinit(&native->sliced_buffers);
    hs_free(native->is_pointed_to);
    *native = (struct hs_native){0};
}
