#include "analysis/holders/places.h"

#include "analysis/holders/costs.h"
#include "analysis/holders/queue.h"
#include "analysis/holders/splitting.h"

enum {
    DEEPEST = 96,
    DEEPEST_OF_ONE_TYPE = 2
};
/* A buffer this large may be a memory bank that grows, and is worth a row beside its model's. */
#define LARGE_BUFFER (8 * HS_MIB)

struct growing {
    const struct hs_heap *heap;
    struct hs_places *places;
    struct hs_splitter splitter;
    struct hs_place_queue queue;
    struct hs_string_map name_uses; /* how often each frame's name was given out */
    struct hs_string_map groups;    /* from a group's name to its place, plus one */
    struct hs_map threads;          /* from a threading.Thread's address to its index among the threads */
};

static struct hs_place root_place(hs_node node, enum hs_root root, const char *name)
{
    return (struct hs_place){.position = hs_position_at(node),
                             .parent = HS_NO_PLACE,
                             .edge = HS_NO_EDGE,
                             .model = HS_NO_PLACE,
                             .cost = HS_COST_LIBRARY,
                             .name = name,
                             .root = root};
}

static uint32_t add_place(struct hs_places *places, struct hs_place place)
{
    return hs_vec_push(&places->tree, place) ? (uint32_t)places->tree.count - 1 : HS_NO_PLACE;
}

static uint32_t group_place(struct growing *growing, const char *name, struct hs_place place)
{
    const uint64_t *known = hs_string_map_find(&growing->groups, name);
    if (known)
        return (uint32_t)*known - 1;
    place.name = hs_arena_string(&growing->places->names, name);
    uint64_t *slot = hs_string_map_insert(&growing->groups, place.name);
    uint32_t index = add_place(growing->places, place);
    if (slot)
        *slot = (uint32_t)(index + 1);
    return index;
}

/* The place for all the small things that one kind of root holds. */
static uint32_t remainder_place(struct growing *growing, enum hs_root root)
{
    HS_AUTO_FREE char *name = hs_format(root == HS_ROOT_FRAME ? "<other %ss>" : "<%s>", hs_root_name(root));
    return name ? group_place(growing, name, root_place(HS_TOP_NODE, root, NULL)) : HS_NO_PLACE;
}

static void add_binding(struct hs_places *places, uint32_t place, hs_node node)
{
    places->marks[node] |= HS_MARK_VARIABLE;
    if (place != HS_NO_PLACE)
        hs_vec_push(&places->bindings, (struct hs_binding){place, node});
}

static const char *nameless_path(struct growing *growing, enum hs_root root, hs_node node,
                                 struct hs_text *text)
{
    const struct hs_type *type = hs_graph_type(&growing->heap->graph, node);
    hs_text_printf(text, "<%s %s>", hs_root_name(root),
                   type->kind == HS_KIND_AUTOGRAD ? "autograd graph" : type->name);
    return hs_text_string(text);
}

/* Roots that have no name share one place for each type. */
static void add_nameless_root(struct growing *growing, enum hs_root root, hs_node node)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    struct hs_place place = root_place(node, root, NULL);
    place.parent = remainder_place(growing, root);
    add_binding(growing->places, group_place(growing, nameless_path(growing, root, node, &name), place),
                node);
}

static void queue_named_root(struct growing *growing, const struct hs_root_entry *entry, bool *is_inner)
{
    struct hs_place place = root_place(entry->node, entry->root, entry->name);
    hs_cost_root(growing->heap, &place, is_inner);
    if (entry->root == HS_ROOT_FRAME)
        place.parent = remainder_place(growing, HS_ROOT_FRAME);
    hs_place_queue_push(&growing->queue, place);
}

static void queue_roots(struct growing *growing)
{
    bool is_inner = false;
    hs_vec_each (entry, &growing->heap->graph.roots) {
        bool is_significant = growing->places->marks[entry->node] & HS_MARK_SIGNIFICANT;
        if (entry->root <= HS_ROOT_FRAME && entry->name) {
            queue_named_root(growing, entry, &is_inner);
        } else if (entry->root == HS_ROOT_INTERPRETER && !is_significant) {
            add_binding(growing->places, remainder_place(growing, entry->root), entry->node);
        } else if (entry->root != HS_ROOT_GARBAGE && is_significant) {
            struct hs_place place = root_place(entry->node, entry->root, entry->name);
            place.parent = remainder_place(growing, entry->root);
            hs_place_queue_push(&growing->queue, place);
        } else {
            add_nameless_root(growing, entry->root, entry->node);
        }
    }
}

static bool is_worth_following(const struct growing *growing, const struct hs_place *from, uint32_t edge)
{
    const struct hs_heap *heap = growing->heap;
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    hs_node child = heap->graph.edge_targets.items[edge];
    uint8_t marks = growing->places->marks[child];
    if (label & HS_EDGE_DROPPED || marks & HS_MARK_SPLIT)
        return false;
    if (marks & HS_MARK_NAMED_ROOT)
        return from->edge == HS_NO_EDGE && from->root == HS_ROOT_MODULE &&
               hs_edge_spelling(label) == HS_EDGE_ATTRIBUTES;
    enum hs_role role = hs_heap_role(heap, child);
    return marks & HS_MARK_SIGNIFICANT &&
           (!(label & HS_EDGE_AMBIENT) || role == HS_ROLE_CLASS || role == HS_ROLE_MAPPING);
}

static bool stays_in_model(const struct hs_heap *heap, const struct hs_place *from, struct hs_position to)
{
    if (!from->is_split)
        return false;
    if (from->position.slot != HS_SLOT_MODEL_TENSORS)
        return to.slot != HS_SLOT_VALUE || from->position.slot == HS_SLOT_SUBMODULES;
    struct hs_tensor_facts facts;
    if (!hs_heap_tensor_facts(heap, to.node, &facts) ||
        strcmp(hs_graph_type(&heap->graph, to.node)->name, "Tensor") != 0)
        return true;
    return facts.grad_fn == HS_NO_NODE && (facts.requires_grad || facts.viewed_bytes < LARGE_BUFFER);
}

static bool is_temporary(const struct growing *growing, const struct hs_place *from,
                         const struct hs_place *to)
{
    hs_node owner = from->position.owner;
    if (from->root == HS_ROOT_FRAME && growing->places->marks[owner] & HS_MARK_NAMED_ROOT)
        return !from->is_users || to->is_unnamed;
    return from->is_temporary && hs_heap_role(growing->heap, owner) != HS_ROLE_INSTANCE;
}

/* A tensor is never split, but a list that was hung on it, or that its hook fills, has a name of its own. */
static bool leads_from_tensor_to_names(const struct growing *growing, const struct hs_place *from,
                                       uint32_t edge)
{
    const struct hs_heap *heap = growing->heap;
    struct hs_position to = hs_step_take(heap, from->position, edge);
    if (hs_heap_kind(heap, to.node) != HS_KIND_OBJECT || !hs_heap_is_collection(heap, to.node))
        return false;
    if (to.slot == HS_SLOT_VALUE)
        return true;
    /* Subclasses keep their data in attributes, and that is the tensor's own. */
    hs_graph_each_edge (attribute, &heap->graph, to.node) {
        hs_node value = hs_heap_content(heap, attribute);
        if (value != HS_NO_NODE && growing->places->marks[value] & HS_MARK_SIGNIFICANT &&
            !hs_heap_is_collection(heap, value))
            return false;
    }
    return true;
}

static void queue_children(struct growing *growing, uint32_t index)
{
    const struct hs_heap *heap = growing->heap;
    const struct hs_place *from = &growing->places->tree.items[index];
    hs_graph_each_edge (edge, &heap->graph, from->position.node) {
        if (!is_worth_following(growing, from, edge) ||
            (!from->is_split && !leads_from_tensor_to_names(growing, from, edge)))
            continue;
        struct hs_place to = {.position = hs_step_take(heap, from->position, edge),
                              .parent = index,
                              .edge = edge,
                              .root = from->root,
                              .depth = from->depth + 1};
        hs_cost_step(heap, from, &to);
        to.model =
            from->model != HS_NO_PLACE && stays_in_model(heap, from, to.position) ? from->model : HS_NO_PLACE;
        to.is_temporary = is_temporary(growing, from, &to);
        hs_place_queue_push(&growing->queue, to);
    }
}

/* Two frames of one function become train() and train()#2. */
static const char *unique_name(struct growing *growing, const char *name)
{
    name = hs_arena_string(&growing->places->names, name);
    uint64_t *uses = hs_string_map_insert(&growing->name_uses, name);
    return uses && ++*uses > 1
               ? hs_arena_printf(&growing->places->names, "%s#%llu", name, (unsigned long long)*uses)
               : name;
}

/* A generator that a running frame drives is known by its function, like a frame. */
static bool is_driven_generator(const struct growing *growing, const struct hs_place *place)
{
    if (place->edge == HS_NO_EDGE || hs_heap_role(growing->heap, place->position.node) != HS_ROLE_GENERATOR)
        return false;
    const struct hs_place *parent = &growing->places->tree.items[place->parent];
    return place->is_unnamed || (place->root == HS_ROOT_FRAME &&
                                 growing->places->marks[parent->position.owner] & HS_MARK_NAMED_ROOT);
}

/* The name of the running thread whose threading.Thread `place` is, if only a library leads there. */
static const char *thread_name(const struct growing *growing, const struct hs_place *place)
{
    if (place->is_users || hs_heap_role(growing->heap, place->position.node) != HS_ROLE_INSTANCE)
        return NULL;
    const uint64_t *index =
        hs_map_find(&growing->threads, hs_graph_address(&growing->heap->graph, place->position.node));
    size_t count = 0;
    return index ? hs_python_threads(growing->heap->python, &count)[*index].name : NULL;
}

static void index_threads(struct growing *growing)
{
    size_t count = 0;
    const struct hs_python_thread *threads = hs_python_threads(growing->heap->python, &count);
    for (size_t index = 0; index < count; index++)
        if (threads[index].object)
            hs_map_set(&growing->threads, threads[index].object, index);
}

static void name_namespace(struct growing *growing, struct hs_place *place)
{
    hs_node node = place->position.node;
    HS_AUTO_TEXT struct hs_text name = {0};
    struct hs_code_place code = {0};
    if (place->position.slot == HS_SLOT_GLOBALS) {
        place->name = unique_name(growing, "globals()");
    } else if (thread_name(growing, place)) {
        hs_text_printf(&name, "<Thread(%s)>", thread_name(growing, place));
        place->name = unique_name(growing, hs_text_string(&name));
    } else if (is_driven_generator(growing, place) && hs_python_place(growing->heap->python, node, &code) &&
               code.function) {
        hs_text_printf(&name, "%s()", code.function);
        place->name = unique_name(growing, hs_text_string(&name));
        place->root = HS_ROOT_FRAME;
        place->is_unnamed = false;
        place->is_users |= hs_is_users_file(code.file);
    } else if (place->edge == HS_NO_EDGE && place->root != HS_ROOT_MODULE &&
               growing->places->marks[node] & HS_MARK_SIGNIFICANT) {
        place->name = unique_name(growing, place->name ? place->name
                                                       : nameless_path(growing, place->root, node, &name));
    }
}

/* A linked list, or a chain of wrappers, is one holder, however its links look one by one. */
static bool is_recursive(const struct growing *growing, const struct hs_place *place)
{
    const struct hs_graph *graph = &growing->heap->graph;
    const struct hs_place *tree = growing->places->tree.items;
    if (place->position.slot != HS_SLOT_VALUE || place->model != HS_NO_PLACE ||
        hs_is_context_table(growing->heap, place->position.node))
        return place->depth > DEEPEST && place->position.slot == HS_SLOT_VALUE;
    uint32_t alike = 0;
    for (uint32_t above = place->parent; above != HS_NO_PLACE; above = tree[above].parent)
        alike += tree[above].position.slot == HS_SLOT_VALUE &&
                 graph->nodes.items[tree[above].position.node].type ==
                     graph->nodes.items[place->position.node].type;
    return alike > DEEPEST_OF_ONE_TYPE || place->depth > DEEPEST;
}

static bool is_tensor_with_names(const struct growing *growing, const struct hs_place *place)
{
    hs_node node = place->position.node;
    if (hs_heap_role(growing->heap, node) != HS_ROLE_TENSOR ||
        hs_heap_kind(growing->heap, node) != HS_KIND_OBJECT || place->depth > DEEPEST ||
        growing->places->marks[node] & HS_MARK_VARIABLE)
        return false;
    hs_graph_each_edge (edge, &growing->heap->graph, node)
        if (is_worth_following(growing, place, edge) && leads_from_tensor_to_names(growing, place, edge))
            return true;
    return false;
}

static void add_variable(struct growing *growing, struct hs_place place)
{
    struct hs_places *places = growing->places;
    if (place.edge == HS_NO_EDGE && !place.name) {
        add_nameless_root(growing, place.root, place.position.node);
        return;
    }
    bool has_names = is_tensor_with_names(growing, &place);
    uint32_t index = place.model == HS_NO_PLACE || has_names ? add_place(places, place) : HS_NO_PLACE;
    add_binding(places, place.model == HS_NO_PLACE ? index : place.model, place.position.node);
    if (has_names && index != HS_NO_PLACE)
        queue_children(growing, index);
}

/* A notebook's user knows each cell's result by its number. */
static bool is_notebook_outputs(const struct growing *growing, const struct hs_place *place)
{
    return place->depth == HS_DEPTH_OF_GLOBAL && place->root == HS_ROOT_MODULE && place->is_users &&
           hs_heap_role(growing->heap, place->position.node) == HS_ROLE_MAPPING &&
           hs_step_is_named(growing->heap, place->edge, "Out");
}

static void settle_place(struct growing *growing, struct hs_place place)
{
    struct hs_places *places = growing->places;
    hs_node node = place.position.node;
    if (places->marks[node] & HS_MARK_SPLIT)
        return;
    place.is_split = is_notebook_outputs(growing, &place) ||
                     (!is_recursive(growing, &place) && hs_should_split(&growing->splitter, place.position));
    if (!place.is_split) {
        add_variable(growing, place);
        return;
    }
    name_namespace(growing, &place);
    if (place.model == HS_NO_PLACE && hs_heap_has_flag(growing->heap, node, HS_TYPE_MODEL))
        place.model = (uint32_t)places->tree.count;
    uint32_t index = add_place(places, place);
    if (index == HS_NO_PLACE || !hs_map_set(&places->place_of_split, node, index))
        return;
    places->marks[node] |= HS_MARK_SPLIT;
    queue_children(growing, index);
}

struct hs_error *hs_places_init(struct hs_places *places, const struct hs_heap *heap)
{
    uint64_t failures = hs_alloc_failures();
    *places = (struct hs_places){.marks = hs_marks_create(heap)};
    if (!places->marks)
        return hs_error_no_memory();
    struct growing growing = {.heap = heap, .places = places};
    HS_TRY(hs_splitter_init(&growing.splitter, heap, places->marks));
    remainder_place(&growing, HS_ROOT_INTERPRETER);
    index_threads(&growing);
    queue_roots(&growing);
    for (struct hs_place place; hs_place_queue_pop(&growing.queue, &place);)
        settle_place(&growing, place);

    /* A worse way to an object may have split it after a better one stopped there. */
    size_t kept = 0;
    hs_vec_each (binding, &places->bindings)
        if (!(places->marks[binding->node] & HS_MARK_SPLIT))
            places->bindings.items[kept++] = *binding;
    places->bindings.count = kept;
    hs_places_join_patterns(places, heap);

    hs_map_deinit(&growing.threads);
    hs_string_map_deinit(&growing.groups);
    hs_string_map_deinit(&growing.name_uses);
    hs_vec_deinit(&growing.queue.heap);
    hs_splitter_deinit(&growing.splitter);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}

void hs_places_deinit(struct hs_places *places)
{
    hs_vec_deinit(&places->tree);
    hs_vec_deinit(&places->bindings);
    hs_map_deinit(&places->place_of_split);
    hs_free(places->marks);
    hs_arena_deinit(&places->names);
    *places = (struct hs_places){0};
}
