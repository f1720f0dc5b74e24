/* Which classes each variable has to do with. The table of advice is keyed by these, never by a name. */
#include "analysis/evidence/survey.h"

enum {
    MOST_ANCESTORS = 24,
    ITEMS_SAMPLED = 16,
    LONGEST_RECORD = 4, /* a tuple this short, such as (url, future), stands for its items */
    DEEPEST_DESCENT = 8,
    WIDEST_DESCENT = 4096, /* an object with more references than this is where the memory accumulates */
};

struct classifier {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_arena *arena;
    hs_string_list *lineages; /* for each type of the graph: its qualified name, then its ancestors' */
    HS_VEC(struct hs_trait) traits;
};

static const hs_string_list *lineage_of(struct classifier *classifier, hs_node node)
{
    const struct hs_heap *heap = classifier->heap;
    hs_string_list *lineage = &classifier->lineages[heap->graph.nodes.items[node].type];
    if (lineage->items || hs_heap_kind(heap, node) != HS_KIND_OBJECT)
        return lineage;
    HS_AUTO_VEC hs_strings names = {0};
    HS_AUTO_TEXT struct hs_text name = {0};
    while (names.count < MOST_ANCESTORS &&
           hs_python_append_class(heap->python, hs_graph_address(&heap->graph, node), names.count, &name) &&
           hs_vec_push(&names, hs_arena_string(classifier->arena, hs_text_string(&name))))
        hs_text_truncate(&name, 0);
    hs_list_copy(classifier->arena, lineage, &names);
    return lineage;
}

static void add_traits(struct classifier *classifier, enum hs_relation relation, hs_node node,
                       const char *attribute)
{
    hs_vec_each (name, lineage_of(classifier, node))
        hs_vec_push(&classifier->traits, (struct hs_trait){relation, *name, attribute});
}

static void add_attribute(struct classifier *classifier, struct hs_position from, uint32_t edge)
{
    struct hs_path_step step = hs_step_make(classifier->heap, from, edge, classifier->arena);
    if (step.kind != HS_PATH_SILENT)
        add_traits(classifier, HS_ATTRIBUTE_OF, from.owner, step.name);
}

/* For metric.state['a'], the owner is the metric: builtin collections on the way are passed over. */
static void add_owner(struct classifier *classifier, uint32_t place)
{
    const struct hs_place *tree = classifier->places->tree.items;
    for (; tree[place].edge != HS_NO_EDGE; place = tree[place].parent) {
        struct hs_position from = tree[tree[place].parent].position;
        if (!hs_heap_is_collection(classifier->heap, from.owner) &&
            hs_heap_role(classifier->heap, from.owner) != HS_ROLE_FUNCTION) {
            add_attribute(classifier, from, tree[place].edge);
            return;
        }
    }
}

/* Adds the classes that most of a sample of the items have, as values or as keys. */
static void add_items(struct classifier *classifier, hs_node collection)
{
    const struct hs_heap *heap = classifier->heap;
    const struct hs_node_info *info = &heap->graph.nodes.items[collection];
    HS_AUTO_VEC hs_nodes sample = {0};
    uint32_t sampled = HS_MIN(info->edge_count, (uint32_t)ITEMS_SAMPLED);
    for (uint32_t edge = info->first_edge + info->edge_count - sampled, index = 0; index < sampled; index++) {
        hs_node item = hs_heap_content(heap, edge + index);
        if (item == HS_NO_NODE || !hs_vec_push(&sample, item) ||
            hs_heap_role(heap, item) != HS_ROLE_SEQUENCE ||
            heap->graph.nodes.items[item].edge_count > LONGEST_RECORD)
            continue;
        hs_graph_each_edge (field, &heap->graph, item)
            if (hs_heap_content(heap, field) != HS_NO_NODE)
                hs_vec_push(&sample, hs_heap_content(heap, field));
    }
    HS_CLEANUP(hs_map_deinit) struct hs_map counts = {0};
    hs_vec_each (item, &sample) {
        uint64_t *count = hs_map_insert(&counts, heap->graph.nodes.items[*item].type);
        if (count && ++*count == HS_MAX((sampled + 2) / 3, 2U))
            add_traits(classifier, HS_HOLDS, *item, NULL);
    }
}

/* The edge to the child that has most of the node's retained size, or HS_NO_EDGE. */
static uint32_t edge_to_bulk(const struct hs_heap *heap, hs_node node)
{
    if (heap->graph.nodes.items[node].edge_count <= WIDEST_DESCENT)
        hs_graph_each_edge (edge, &heap->graph, node) {
            hs_node child = hs_heap_content(heap, edge);
            if (child != HS_NO_NODE && heap->dominators.parent[child] == node &&
                heap->retained[child] > heap->retained[node] / 4 * 3)
                return edge;
        }
    return HS_NO_EDGE;
}

/* A variable may be a wrapper, as zip(a, cycle(b)) is, so this goes down to where its memory gathers. */
static void add_contents(struct classifier *classifier, struct hs_position position)
{
    for (int depth = 0; depth < DEEPEST_DESCENT; depth++) {
        if (hs_heap_is_collection(classifier->heap, position.node) && position.slot == HS_SLOT_VALUE)
            add_items(classifier, position.node);
        uint32_t edge = edge_to_bulk(classifier->heap, position.node);
        if (edge == HS_NO_EDGE)
            return;
        add_attribute(classifier, position, edge);
        position = hs_step_take(classifier->heap, position, edge);
    }
}

/* Anomaly mode stores a stack trace in each autograd node's metadata. */
static void add_metadata(struct classifier *classifier, hs_node node, int depth)
{
    const struct hs_heap *heap = classifier->heap;
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node child = hs_heap_content(heap, edge);
        if (child == HS_NO_NODE)
            continue;
        if (hs_heap_role(heap, node) == HS_ROLE_MAPPING && hs_step_is_named(heap, edge, "traceback_"))
            hs_vec_push(
                &classifier->traits,
                (struct hs_trait){HS_ATTRIBUTE_OF, "torch.autograd.graph.Node.metadata", "traceback_"});
        else if (depth && (hs_heap_kind(heap, child) == HS_KIND_NATIVE ||
                           hs_heap_role(heap, child) == HS_ROLE_MAPPING))
            add_metadata(classifier, child, depth - 1);
    }
}

static void count_instances(struct classifier *classifier, struct hs_evidence *evidence)
{
    const struct hs_graph *graph = &classifier->heap->graph;
    HS_AUTO_FREE struct instances {
        int64_t count;
        hs_node example;
    } *types = hs_alloc(graph->types.count, sizeof(*types));
    for (hs_node node = 0; types && node < graph->nodes.count; node++) {
        struct instances *type = &types[graph->nodes.items[node].type];
        *type = (struct instances){type->count + 1, node};
    }
    hs_vec_each (folded, &graph->folded)
        if (types)
            types[folded->type].count += folded->count;
    HS_AUTO_VEC HS_VEC(struct hs_class_count) classes = {0};
    for (size_t type = 0; types && type < graph->types.count; type++)
        if (types[type].count > 1 && lineage_of(classifier, types[type].example)->count)
            hs_vec_push(&classes, (struct hs_class_count){.name = classifier->lineages[type].items[0],
                                                          .count = types[type].count});
    hs_list_copy(classifier->arena, &evidence->classes, &classes);
}

void hs_survey_classes(const struct hs_survey *survey)
{
    const struct hs_heap *heap = survey->heap;
    HS_AUTO_FREE hs_string_list *lineages = hs_alloc(heap->graph.types.count, sizeof(*lineages));
    struct classifier classifier = {heap, survey->places, &survey->report->arena, .lineages = lineages};
    if (!lineages)
        return;
    hs_vec_each (variable, &survey->variables) {
        classifier.traits.count = 0;
        add_owner(&classifier, variable->place);
        if (!survey->places->tree.items[variable->place].is_split)
            add_contents(&classifier, survey->places->tree.items[variable->place].position);
        if (variable->autograd_nodes.count)
            add_metadata(&classifier, variable->autograd_nodes.items[variable->autograd_nodes.count / 2], 2);
        hs_list_copy(classifier.arena, &variable->measures.traits, &classifier.traits);
    }
    hs_vec_deinit(&classifier.traits);
    count_instances(&classifier, survey->report->evidence);
}
