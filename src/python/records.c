#include "python/records.h"

#include "allocator/starts.h"
#include "python/walk.h"

/* Well below what would get a name of its own. */
#define LARGEST_RECORD (32 * HS_KIB)

enum {
    /* The first and last items stay nodes, for the analyses that sample a container or ask if it is long. */
    KEPT_AT_EACH_END = 1 << 12,
    MOST_FAILURES = 8,
};

void hs_py_folding_begin(struct hs_py_folding *folding, const struct hs_python *python,
                         const struct hs_part *part)
{
    bool is_inner =
        part->first >= KEPT_AT_EACH_END && part->first + part->count + KEPT_AT_EACH_END <= part->end;
    folding->owner = part->node;
    folding->failures =
        is_inner && python->walk->defers_records && python->walk->sums_pooled_blocks ? 0 : MOST_FAILURES;
    memset(folding->tallies, 0, sizeof(folding->tallies));
    memset(folding->leaves, 0, sizeof(folding->leaves));
}

static void add_leaf_edge(struct hs_graph *graph, hs_node owner, struct hs_py_shared_leaf leaf)
{
    if (leaf.references)
        hs_graph_add_edge(graph, owner, leaf.node, hs_edge(HS_EDGE_MEMBER, leaf.references - 1));
}

/* All the records of a data set have the same few keys. */
static void count_leaves(struct hs_py_folding *folding, struct hs_graph *graph)
{
    for (const hs_node *node = folding->own_leaves; node < folding->own_leaves + folding->leaf_count;
         node++) {
        struct hs_py_shared_leaf *leaf = &folding->leaves[*node % HS_PY_RECENT_LEAVES];
        if (leaf->node != *node) {
            add_leaf_edge(graph, folding->owner, *leaf);
            *leaf = (struct hs_py_shared_leaf){*node, 0};
        }
        leaf->references++;
    }
}

/* Visits one container as if it were the owner, and gives the bytes that that has gained. */
static uint64_t visit_container(struct hs_python *python, const struct hs_py_object *container)
{
    const struct hs_graph *graph = python->graph;
    uint64_t before = graph->unlisted_bytes.items[container->node];
    size_t block = graph->blocks.count;
    uint32_t type = container->info->graph_type;
    python->folding->has_failed |=
        !type || type >= graph->types.count || !hs_starts_pool_leaf(python->walk->starts, container->address);
    hs_py_add_object_blocks(python, container->node, container->address, container->info);
    container->info->visit(python, container);
    uint64_t bytes = graph->unlisted_bytes.items[container->node] - before;
    for (; block < graph->blocks.count; block++)
        bytes += graph->blocks.items[block].size;
    return bytes;
}

/* Gives each container's bytes in `sizes`. */
static bool visit_record(struct hs_py_folding *folding, const struct hs_python *python, uint32_t *sizes)
{
    struct hs_python own = hs_py_new_cursor(python);
    own.folding = folding;
    uint64_t total = 0;
    for (size_t next = 0; next < folding->container_count && !folding->has_failed; next++) {
        uint64_t bytes = visit_container(&own, &folding->containers[next]);
        sizes[next] = (uint32_t)bytes;
        total += bytes;
    }
    return !folding->has_failed && !own.cursor.has_fault && total <= LARGEST_RECORD;
}

static void keep_record(struct hs_py_folding *folding, struct hs_python *python, const uint32_t *sizes)
{
    for (size_t index = 0; index < folding->container_count; index++) {
        const struct hs_py_object *container = &folding->containers[index];
        struct hs_folded *tally = &folding->tallies[container->info->record_type - 1];
        *tally = (struct hs_folded){folding->owner, container->info->graph_type, tally->count + 1,
                                    tally->bytes + sizes[index]};
        hs_starts_mark_folded(python->walk->starts, container->address);
    }
    python->graph->folded_objects += folding->container_count;
    count_leaves(folding, python->graph);
}

bool hs_py_fold(struct hs_py_folding *folding, struct hs_python *python, hs_addr item)
{
    struct hs_graph *graph = python->graph;
    uint32_t references = 0;
    const struct hs_py_type *info =
        folding->failures < MOST_FAILURES ? hs_py_inspect(python, item, &references) : NULL;
    if (!info || !hs_py_may_be_record(info, references) || hs_graph_find(graph, item) != HS_NO_NODE)
        return false;
    folding->has_failed = false;
    folding->items_left = HS_PY_MOST_RECORD_ITEMS;
    folding->container_count = folding->leaf_count = 0;
    hs_py_folding_add_container(folding, item, info);

    size_t blocks = graph->blocks.count;
    uint64_t bytes = graph->unlisted_bytes.items[folding->owner];
    uint64_t objects = graph->folded_objects;
    uint64_t items_left = graph->items_left;
    uint32_t sizes[HS_PY_MOST_RECORD_CONTAINERS] = {0};
    if (visit_record(folding, python, sizes)) {
        keep_record(folding, python, sizes);
        folding->failures = 0;
        return true;
    }
    /* The marks of its blocks can stay, as its visit as a node makes the same. */
    graph->blocks.count = blocks;
    graph->unlisted_bytes.items[folding->owner] = bytes;
    graph->folded_objects = objects;
    graph->items_left = items_left;
    folding->failures++;
    return false;
}

void hs_py_folding_end(struct hs_py_folding *folding, struct hs_python *python)
{
    for (size_t index = 0; index < HS_PY_RECENT_LEAVES; index++)
        add_leaf_edge(python->graph, folding->owner, folding->leaves[index]);
    for (size_t index = 0; index < HS_PY_RECORD_TYPES; index++)
        if (folding->tallies[index].count)
            hs_vec_push(&python->graph->folded, folding->tallies[index]);
}

void hs_python_defer_records(struct hs_python *python)
{
    python->walk->defers_records = true;
}

void hs_python_fold_records(struct hs_python *python, const struct hs_starts *starts)
{
    hs_python_defer_records(python);
    python->walk->starts = starts;
    python->walk->sums_pooled_blocks = true;
}

void hs_python_stop_folding(struct hs_python *python)
{
    struct hs_py_walk *walk = python->walk;
    struct hs_graph *graph = python->graph;
    walk->defers_records = false;
    hs_vec_each (object, &walk->unqueued)
        if (!(walk->starts && hs_starts_is_folded(walk->starts, *object)) &&
            hs_graph_find(graph, *object) == HS_NO_NODE)
            hs_py_node(python, *object);
    hs_vec_deinit(&walk->unqueued);
    hs_vec_each (edge, &graph->late_edges)
        hs_python_link(python, edge->from, edge->to, edge->label);
    hs_vec_deinit(&graph->late_edges);
}

void hs_python_list_all_blocks(struct hs_python *python)
{
    python->walk->sums_pooled_blocks = false;
}
