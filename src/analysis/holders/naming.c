#include "analysis/holders/naming.h"

#include "analysis/holders/costs.h"
#include "analysis/holders/patterns.h"
#include "analysis/holders/queue.h"
#include "analysis/holders/splitting.h"

enum {
    DEEPEST = 96,
    DEEPEST_OF_ONE_TYPE = 2
};
/* A buffer this large may be a memory bank that grows, and is worth a row beside its model's. */
#define LARGE_BUFFER (8 * HS_MIB)

struct namer {
    const struct hs_heap *heap;
    struct hs_places *places;
    struct hs_splitter splitter;
    struct hs_place_queue queue;
    struct hs_string_map name_uses; /* how often each frame's name was given out */
    struct hs_map threads;          /* from a threading.Thread's address to its index among the threads */
    struct hs_string_map groups;    /* from a group's name to its place, plus one */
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

static uint32_t group_place(struct namer *namer, const char *name, struct hs_place place)
{
    const uint64_t *known = hs_string_map_find(&namer->groups, name);
    if (known)
        return (uint32_t)*known - 1;
    place.name = hs_arena_string(&namer->places->names, name);
    uint64_t *slot = hs_string_map_insert(&namer->groups, place.name);
    uint32_t index = add_place(namer->places, place);
    if (slot)
        *slot = (uint32_t)(index + 1);
    return index;
}

/* The place for all the small things that one kind of root holds. */
static uint32_t remainder_place(struct namer *namer, enum hs_root root)
{
    HS_AUTO_FREE char *name = hs_format(root == HS_ROOT_FRAME ? "<other %ss>" : "<%s>", hs_root_name(root));
    return name ? group_place(namer, name, root_place(HS_TOP_NODE, root, NULL)) : HS_NO_PLACE;
}

/* `from` is the variable's own place, and `place` the one whose rows it counts in. */
static void add_binding(struct hs_places *places, uint32_t place, struct hs_place from)
{
    places->marks[from.position.node] |= HS_MARK_VARIABLE;
    if (place != HS_NO_PLACE)
        hs_vec_push(&places->bindings,
                    (struct hs_binding){place, from.position.node, from.parent, from.edge, 0});
}

static const char *nameless_path(struct namer *namer, enum hs_root root, hs_node node, struct hs_text *text)
{
    enum hs_kind kind = hs_heap_kind(namer->heap, node);
    const char *type = kind == HS_KIND_AUTOGRAD ? "autograd graph"
                       : kind == HS_KIND_SCANNED && root == HS_ROOT_NATIVE
                           ? "blocks"
                           : hs_heap_type_name(namer->heap, node);
    hs_text_printf(text, "<%s %s%s>", hs_root_name(root), type,
                   kind == HS_KIND_TENSOR || kind == HS_KIND_STORAGE ? HS_WITHOUT_OBJECT : "");
    return hs_text_string(text);
}

/* Roots that have no name share one place for each type. */
static void add_nameless_root(struct namer *namer, enum hs_root root, hs_node node)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    struct hs_place place = root_place(node, root, NULL);
    place.parent = remainder_place(namer, root);
    add_binding(namer->places, group_place(namer, nameless_path(namer, root, node, &name), place), place);
}

static void queue_named_root(struct namer *namer, const struct hs_root_entry *entry, bool *is_inner)
{
    struct hs_place place = root_place(entry->node, entry->root, entry->name);
    hs_cost_root(namer->heap, &place, is_inner);
    if (entry->root == HS_ROOT_FRAME)
        place.parent = remainder_place(namer, HS_ROOT_FRAME);
    hs_place_queue_push(&namer->queue, place);
}

static void queue_roots(struct namer *namer)
{
    bool is_inner = false;
    hs_vec_each (entry, &namer->heap->graph.roots) {
        bool is_significant = namer->places->marks[entry->node] & HS_MARK_SIGNIFICANT;
        if (entry->root <= HS_ROOT_FRAME && entry->name) {
            queue_named_root(namer, entry, &is_inner);
        } else if (entry->root == HS_ROOT_INTERPRETER && !is_significant) {
            add_binding(namer->places, remainder_place(namer, entry->root),
                        root_place(entry->node, entry->root, NULL));
        } else if (entry->root != HS_ROOT_GARBAGE && is_significant) {
            struct hs_place place = root_place(entry->node, entry->root, entry->name);
            place.parent = remainder_place(namer, entry->root);
            hs_place_queue_push(&namer->queue, place);
        } else {
            add_nameless_root(namer, entry->root, entry->node);
        }
    }
}

static bool is_worth_following(const struct namer *namer, const struct hs_place *from, uint32_t edge)
{
    const struct hs_heap *heap = namer->heap;
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    hs_node child = heap->graph.edge_targets.items[edge];
    uint8_t marks = namer->places->marks[child];
    if (label & HS_EDGE_DROPPED || marks & HS_MARK_SPLIT)
        return false;
    if (marks & HS_MARK_NAMED_ROOT)
        return from->edge == HS_NO_EDGE && from->root == HS_ROOT_MODULE &&
               hs_edge_spelling(label) == HS_EDGE_ATTRIBUTES;
    enum hs_role role = hs_heap_role(heap, child);
    return marks & HS_MARK_SIGNIFICANT &&
           (!(label & HS_EDGE_INTERNAL) || role == HS_ROLE_CLASS || role == HS_ROLE_MAPPING);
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

static bool is_temporary(const struct namer *namer, const struct hs_place *from, const struct hs_place *to)
{
    hs_node owner = from->position.owner;
    if (from->root == HS_ROOT_FRAME && namer->places->marks[owner] & HS_MARK_NAMED_ROOT)
        return !from->is_users || to->is_unnamed;
    return from->is_temporary && hs_heap_role(namer->heap, owner) != HS_ROLE_INSTANCE;
}

/* A tensor is never split, but a list that was hung on it, or that its hook fills, has a name of its own. */
static bool leads_from_tensor_to_names(const struct namer *namer, const struct hs_place *from, uint32_t edge)
{
    const struct hs_heap *heap = namer->heap;
    struct hs_position to = hs_step_take(heap, from->position, edge);
    if (hs_heap_kind(heap, to.node) != HS_KIND_OBJECT || !hs_heap_is_collection(heap, to.node))
        return false;
    if (to.slot == HS_SLOT_VALUE)
        return true;
    /* Subclasses keep their data in attributes, and that is the tensor's own. */
    hs_graph_each_edge (attribute, &heap->graph, to.node) {
        hs_node value = hs_heap_content(heap, attribute);
        if (value != HS_NO_NODE && namer->places->marks[value] & HS_MARK_SIGNIFICANT &&
            !hs_heap_is_collection(heap, value))
            return false;
    }
    return true;
}

static void queue_children(struct namer *namer, uint32_t index)
{
    const struct hs_heap *heap = namer->heap;
    const struct hs_place *from = &namer->places->tree.items[index];
    hs_graph_each_edge (edge, &heap->graph, from->position.node) {
        if (!is_worth_following(namer, from, edge) ||
            (!from->is_split && !leads_from_tensor_to_names(namer, from, edge)))
            continue;
        struct hs_place to = {.position = hs_step_take(heap, from->position, edge),
                              .parent = index,
                              .edge = edge,
                              .root = from->root,
                              .depth = from->depth + 1};
        hs_cost_step(heap, from, &to);
        to.model =
            from->model != HS_NO_PLACE && stays_in_model(heap, from, to.position) ? from->model : HS_NO_PLACE;
        to.is_temporary = is_temporary(namer, from, &to);
        hs_place_queue_push(&namer->queue, to);
    }
}

/* Two frames of one function become train() and train()#2. */
static void name_uniquely(struct namer *namer, struct hs_place *place, const char *name)
{
    place->name = name = hs_arena_string(&namer->places->names, name);
    place->unnumbered_name = hs_ends_with(name, "()") ? name : NULL;
    uint64_t *uses = hs_string_map_insert(&namer->name_uses, name);
    if (uses && ++*uses > 1)
        place->name = hs_arena_printf(&namer->places->names, "%s#%llu", name, (unsigned long long)*uses);
}

/* A generator that a running frame drives is known by its function, like a frame. */
static bool is_driven_generator(const struct namer *namer, const struct hs_place *place)
{
    if (place->edge == HS_NO_EDGE || hs_heap_role(namer->heap, place->position.node) != HS_ROLE_GENERATOR)
        return false;
    const struct hs_place *parent = &namer->places->tree.items[place->parent];
    return place->is_unnamed || (place->root == HS_ROOT_FRAME &&
                                 namer->places->marks[parent->position.owner] & HS_MARK_NAMED_ROOT);
}

/* The name of the running thread whose threading.Thread `place` is, if only a library leads there. */
static const char *thread_name(const struct namer *namer, const struct hs_place *place)
{
    if (place->is_users || hs_heap_role(namer->heap, place->position.node) != HS_ROLE_INSTANCE)
        return NULL;
    size_t count = 0;
    const struct hs_python_thread *threads = hs_python_threads(namer->heap->python, &count);
    const uint64_t *index =
        hs_map_find(&namer->threads, hs_graph_address(&namer->heap->graph, place->position.node));
    return index ? threads[*index].name : NULL;
}

static void index_threads(struct namer *namer)
{
    size_t count = 0;
    const struct hs_python_thread *threads = hs_python_threads(namer->heap->python, &count);
    while (count-- > 0)
        hs_map_set(&namer->threads, threads[count].object, count);
}

static void name_namespace(struct namer *namer, struct hs_place *place)
{
    hs_node node = place->position.node;
    HS_AUTO_TEXT struct hs_text name = {0};
    struct hs_code_place code = {0};
    if (place->position.slot == HS_SLOT_GLOBALS) {
        name_uniquely(namer, place, "globals()");
    } else if (thread_name(namer, place)) {
        hs_text_printf(&name, "<Thread(%s)>", thread_name(namer, place));
        name_uniquely(namer, place, hs_text_string(&name));
    } else if (is_driven_generator(namer, place) && hs_python_place(namer->heap->python, node, &code) &&
               code.function) {
        hs_text_printf(&name, "%s()", code.function);
        name_uniquely(namer, place, hs_text_string(&name));
        place->root = HS_ROOT_FRAME;
        place->is_unnamed = false;
        place->is_users |= hs_is_users_file(code.file);
    } else if (place->edge == HS_NO_EDGE && place->root != HS_ROOT_MODULE &&
               namer->places->marks[node] & HS_MARK_SIGNIFICANT) {
        name_uniquely(namer, place,
                      place->name ? place->name : nameless_path(namer, place->root, node, &name));
    }
}

/* A linked list or a chain of wrappers is one holder, even if each link alone would be split. */
static bool is_recursive(const struct namer *namer, const struct hs_place *place)
{
    const struct hs_graph *graph = &namer->heap->graph;
    const struct hs_place *tree = namer->places->tree.items;
    if (place->position.slot != HS_SLOT_VALUE || place->model != HS_NO_PLACE ||
        hs_is_context_table(namer->heap, place->position.node))
        return place->depth > DEEPEST && place->position.slot == HS_SLOT_VALUE;
    uint32_t alike = 0;
    for (uint32_t above = place->parent; above != HS_NO_PLACE; above = tree[above].parent)
        alike += tree[above].position.slot == HS_SLOT_VALUE &&
                 graph->nodes.items[tree[above].position.node].type ==
                     graph->nodes.items[place->position.node].type;
    return alike > DEEPEST_OF_ONE_TYPE || place->depth > DEEPEST;
}

static bool is_tensor_with_names(const struct namer *namer, const struct hs_place *place)
{
    hs_node node = place->position.node;
    if (hs_heap_role(namer->heap, node) != HS_ROLE_TENSOR ||
        hs_heap_kind(namer->heap, node) != HS_KIND_OBJECT || place->depth > DEEPEST ||
        namer->places->marks[node] & HS_MARK_VARIABLE)
        return false;
    hs_graph_each_edge (edge, &namer->heap->graph, node)
        if (is_worth_following(namer, place, edge) && leads_from_tensor_to_names(namer, place, edge))
            return true;
    return false;
}

static void add_variable(struct namer *namer, struct hs_place place)
{
    struct hs_places *places = namer->places;
    if (place.edge == HS_NO_EDGE && !place.name) {
        add_nameless_root(namer, place.root, place.position.node);
        return;
    }
    bool has_names = is_tensor_with_names(namer, &place);
    uint32_t index = place.model == HS_NO_PLACE || has_names ? add_place(places, place) : HS_NO_PLACE;
    add_binding(places, place.model == HS_NO_PLACE ? index : place.model, place);
    if (has_names && index != HS_NO_PLACE)
        queue_children(namer, index);
}

/* A notebook's user knows each cell's result by its number. */
static bool is_notebook_outputs(const struct namer *namer, const struct hs_place *place)
{
    return place->depth == HS_DEPTH_OF_GLOBAL && place->root == HS_ROOT_MODULE && place->is_users &&
           hs_heap_role(namer->heap, place->position.node) == HS_ROLE_MAPPING &&
           hs_step_is_named(namer->heap, place->edge, "Out");
}

/* The entries of an lru_cache are one holder. A cache of one entry is a singleton, whose parts have names. */
static bool is_cache_of_function(const struct namer *namer, const struct hs_place *place)
{
    const struct hs_heap *heap = namer->heap;
    return place->edge != HS_NO_EDGE &&
           hs_edge_spelling(heap->graph.edge_labels.items[place->edge]) == HS_EDGE_FIELD &&
           hs_heap_role(heap, namer->places->tree.items[place->parent].position.node) == HS_ROLE_FUNCTION &&
           hs_step_is_named(heap, place->edge, "cache") && hs_heap_length(heap, place->position.node) > 1;
}

static void settle_place(struct namer *namer, struct hs_place place)
{
    struct hs_places *places = namer->places;
    hs_node node = place.position.node;
    if (places->marks[node] & HS_MARK_SPLIT)
        return;
    place.is_split = is_notebook_outputs(namer, &place) ||
                     (!is_recursive(namer, &place) && !is_cache_of_function(namer, &place) &&
                      hs_should_split(&namer->splitter, place.position));
    if (!place.is_split) {
        add_variable(namer, place);
        return;
    }
    name_namespace(namer, &place);
    if (place.model == HS_NO_PLACE && hs_heap_has_flag(namer->heap, node, HS_TYPE_MODEL))
        place.model = (uint32_t)places->tree.count;
    uint32_t index = add_place(places, place);
    if (index == HS_NO_PLACE || !hs_map_set(&places->place_of_split, node, index))
        return;
    places->marks[node] |= HS_MARK_SPLIT;
    queue_children(namer, index);
}

struct hs_error *hs_places_init(struct hs_places *places, const struct hs_heap *heap)
{
    uint64_t failures = hs_alloc_failures();
    *places = (struct hs_places){.marks = hs_marks_create(heap)};
    if (!places->marks)
        return hs_error_no_memory();
    struct namer namer = {.heap = heap, .places = places};
    HS_TRY(hs_splitter_init(&namer.splitter, heap, places->marks));
    remainder_place(&namer, HS_ROOT_INTERPRETER);
    index_threads(&namer);
    queue_roots(&namer);
    for (struct hs_place place; hs_place_queue_pop(&namer.queue, &place);)
        settle_place(&namer, place);

    /* An object that was a variable by one path may later have become a namespace by another. */
    size_t kept = 0;
    hs_vec_each (binding, &places->bindings)
        if (!(places->marks[binding->node] & HS_MARK_SPLIT))
            places->bindings.items[kept++] = *binding;
    places->bindings.count = kept;
    hs_places_join_patterns(places, heap);
    hs_places_index(places, heap);

    hs_map_deinit(&namer.threads);
    hs_string_map_deinit(&namer.groups);
    hs_string_map_deinit(&namer.name_uses);
    hs_vec_deinit(&namer.queue.heap);
    hs_splitter_deinit(&namer.splitter);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}
