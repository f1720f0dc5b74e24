#include "torch/walk.h"

#include "base/prefetch.h"
#include "torch/guess.h"
#include "torch/nodes.h"
#include "torch/objects.h"

#define MOST_ELEMENT_BYTES (4 * HS_GIB)
/* Older releases set this bit of the pointer while the C++ object owns its Python object. */
#define OWNS_WRAPPER UINT64_C(1)

enum {
    /* Owned arrays within both limits cannot make the walk long, so they are not recorded as seen. */
    SHALLOW = 2,
    SHORT = 8,
    TAG_BITS = 64,
    /* A scan goes from a class into its vectors, and from a std::function into its lambda. */
    GUESS_DEPTH = 1,
};

/* `count` objects in a row that the node being visited owns alone. */
struct hs_owned {
    hs_addr address;
    uint64_t count;
    const struct hs_ref_map *map;
    hs_edge_label label;
    bool is_named;
    uint32_t depth;
};

/* The object whose references are being followed. */
struct visit {
    struct hs_torch *torch;
    hs_node node;
    hs_addr address;
    const uint8_t *bytes;
    const struct hs_owned *owned;
};

static void warn_unreadable(const struct visit *visit, hs_addr address)
{
    if (!hs_graph_defer(visit->torch->graph))
        hs_warn(
            &visit->torch->target->warnings,
            "Part of a %s (at %#llx) was unreadable or being changed. Tensors and graph nodes that only it "
            "keeps are listed as native, or are missing.",
            hs_graph_type(visit->torch->graph, visit->node)->name, (unsigned long long)address);
}

static hs_edge_label label_of(const struct visit *visit, const struct hs_ref *ref)
{
    return visit->owned->is_named ? visit->owned->label : ref->label;
}

/* False if corrupt pointers have led here before. */
static bool is_first_visit(const struct visit *visit, hs_addr address, uint64_t count)
{
    if (visit->owned->depth < SHALLOW && count <= SHORT)
        return true;
    if (hs_graph_defer(visit->torch->graph))
        return false;
    uint64_t *seen = address < HS_ADDRESS_LIMIT ? hs_map_insert(&visit->torch->walk->seen, address) : NULL;
    if (seen && !(*seen)++)
        return true;
    warn_unreadable(visit, address);
    return false;
}

static void queue(const struct visit *visit, const struct hs_ref *ref, const struct hs_ref_map *map,
                  hs_addr address, uint64_t count)
{
    if (!map || !map->ref_count || !count || !is_first_visit(visit, address, count))
        return;
    hs_vec_push(&visit->torch->worklist,
                (struct hs_owned){.address = address,
                                  .count = count,
                                  .map = map,
                                  .label = label_of(visit, ref),
                                  .is_named = visit->owned->is_named || ref->is_named,
                                  .depth = visit->owned->depth + 1});
}

static uint64_t known_size(const struct hs_ref_map *map)
{
    return map ? map->shape->size : sizeof(hs_addr);
}

void hs_torch_add_object(struct hs_torch *torch, hs_node node, const struct hs_class *class, hs_addr object,
                         hs_addr control, hs_edge_label label)
{
    hs_addr end = object + known_size(class->map);
    if (!class->is_whole) {
        hs_addr start = hs_shared_allocation(object, control);
        struct hs_range rest = {end, HS_MAX(end, start + hs_torch_allocation_size(torch, start))};
        hs_torch_guess(torch, node, rest, GUESS_DEPTH, label);
        end = rest.end;
    }
    hs_torch_add_object_blocks(torch, node, object, end - object, control);
}

static void add_owned(const struct visit *visit, const struct hs_ref *ref, const struct hs_class *class,
                      hs_addr object, hs_addr control)
{
    hs_torch_add_object(visit->torch, visit->node, class, object, control, label_of(visit, ref));
    queue(visit, ref, class->map, object, 1);
}

/* The class of what a ref points to: by its vtable if it has one, else by the pointer's type. */
static struct hs_class *pointee_class(const struct visit *visit, struct hs_ref *ref, hs_addr object)
{
    struct hs_torch *torch = visit->torch;
    struct hs_ref_map *declared = hs_ref_element_map(&torch->cache->maps, ref);
    bool has_vtable = ref->kind != HS_REF_SHARED && ref->kind != HS_REF_UNIQUE;
    if (!has_vtable && !(declared && declared->shape->is_polymorphic))
        return declared ? hs_torch_static_class(torch, declared) : NULL;
    struct hs_class *class = hs_torch_class_at(torch, object);
    bool must_match = declared && declared->kind != HS_KIND_NATIVE;
    if (class && (!must_match || class->kind == declared->kind))
        return class;
    /* A pointer to a second base class finds no class either, and needs no warning. */
    if (must_match || !hs_memory_at(torch->cursor.memory, object))
        warn_unreadable(visit, object);
    return NULL;
}

/* An object with a count of 0 is being destroyed, and is skipped without a warning. */
static void follow_counted(const struct visit *visit, struct hs_ref *ref, hs_addr object, hs_addr control,
                           hs_edge_label flags)
{
    struct hs_torch *torch = visit->torch;
    struct hs_class *class =
        object && object != torch->library->undefined_tensor ? pointee_class(visit, ref, object) : NULL;
    if (!class)
        return;
    hs_edge_label label = label_of(visit, ref) | flags;
    if (class->kind != HS_KIND_NATIVE) {
        hs_graph_add_edge(torch->graph, visit->node, hs_torch_node(torch, class, object), label);
        return;
    }
    uint32_t references =
        control ? hs_torch_shared_count(torch, control) : hs_torch_intrusive_counts(torch, object).strong;
    if (references == 1)
        add_owned(visit, ref, class, object, control);
    if (references <= 1)
        return;
    hs_node node = hs_graph_find(torch->graph, object);
    if (node == HS_NO_NODE && !(control && hs_graph_defer(torch->graph))) {
        node = hs_torch_add_node(torch, class, object, references);
        if (control && node != HS_NO_NODE)
            hs_map_set(&torch->walk->controls, node, control);
    }
    hs_graph_add_edge(torch->graph, visit->node, node, label);
}

static void follow_unique(const struct visit *visit, struct hs_ref *ref, hs_addr object)
{
    const struct hs_class *class = object ? pointee_class(visit, ref, object) : NULL;
    if (class && class->kind == HS_KIND_NATIVE)
        add_owned(visit, ref, class, object, 0);
}

static void follow_array(const struct visit *visit, struct hs_ref *ref, hs_addr start, uint64_t used,
                         uint64_t allocated)
{
    struct hs_torch *torch = visit->torch;
    uint32_t size = ref->element->size;
    uint64_t items = used / HS_MAX(size, sizeof(hs_addr));
    if (used > allocated || allocated > MOST_ELEMENT_BYTES || used % size ||
        (used && !hs_memory_at(torch->cursor.memory, start + used - 1)) ||
        !hs_graph_admit_items(torch->graph, items)) {
        warn_unreadable(visit, start);
        return;
    }
    if (start - visit->address >= visit->owned->map->shape->size)
        hs_graph_add_block(torch->graph, visit->node, start, allocated, HS_BLOCK_TORCH);
    queue(visit, ref, hs_ref_element_map(&torch->cache->maps, ref), start, used / size);
}

static void follow_small_vector(const struct visit *visit, struct hs_ref *ref, hs_addr start)
{
    uint64_t count = hs_get_in(visit->bytes, hs_accessor_at(ref->state, ref->extent));
    uint64_t capacity = hs_get_in(visit->bytes, hs_accessor_at(ref->capacity, ref->extent));
    follow_array(visit, ref, start, count * ref->element->size, capacity * ref->element->size);
}

static void follow_node_list(const struct visit *visit, struct hs_ref *ref, hs_addr item)
{
    struct hs_torch *torch = visit->torch;
    for (uint64_t left = hs_word(visit->bytes, ref->state); item && left; left--) {
        hs_addr next = 0;
        if (!hs_read_u64(torch->cursor.memory, item, &next) || !is_first_visit(visit, item, SHORT + 1))
            return;
        hs_graph_add_block(torch->graph, visit->node, item, (uint64_t)ref->capacity + ref->element->size,
                           HS_BLOCK_TORCH);
        queue(visit, ref, hs_ref_element_map(&torch->cache->maps, ref), item + ref->capacity, 1);
        item = next;
    }
}

/*
 * A tensor keeps its Python object, and so that object's attributes, for as long as C++ uses it. Newer
 * releases take a reference while there are other owners. Older ones take none until Python lets go, and then
 * revive it.
 */
static void follow_wrapper(const struct visit *visit, hs_addr wrapper)
{
    struct hs_torch *torch = visit->torch;
    enum hs_kind kind = visit->owned->map->kind;
    if (!wrapper || (kind == HS_KIND_AUTOGRAD && torch->fields->node.self.is_present))
        return;
    struct hs_counts counts = hs_torch_intrusive_counts(torch, visit->address);
    hs_edge_label label = hs_edge(HS_EDGE_HIDDEN, 0);
    if (wrapper & OWNS_WRAPPER || (counts.has_wrapper && counts.strong > 1))
        hs_python_link(torch->python, visit->node, wrapper & ~OWNS_WRAPPER, label);
    else if (counts.strong > 1 && kind != HS_KIND_AUTOGRAD && hs_python_is_object(torch->python, wrapper))
        hs_python_link(torch->python, visit->node, wrapper, label | HS_EDGE_UNCOUNTED);
}

static void follow_value(const struct visit *visit, struct hs_ref *ref)
{
    const struct hs_torch_fields *fields = visit->torch->fields;
    if (!fields->value.shape || ref->data + fields->value.shape->size > visit->owned->map->shape->size)
        return;
    uint64_t tag = hs_get_in(visit->bytes + ref->data, fields->value.tag);
    if (tag < TAG_BITS && fields->value.owning_tags >> tag & 1)
        follow_counted(visit, ref, hs_get_in(visit->bytes + ref->data, fields->value.payload), 0, 0);
}

static void follow_function(const struct visit *visit, const struct hs_ref *ref)
{
    hs_addr storage = visit->address + ref->data;
    if (hs_word(visit->bytes, ref->state))
        hs_torch_guess(visit->torch, visit->node, (struct hs_range){storage, storage + ref->extent},
                       GUESS_DEPTH, label_of(visit, ref));
}

static void follow(const struct visit *visit, struct hs_ref *ref, hs_addr pointer)
{
    const uint8_t *bytes = visit->bytes;
    switch (ref->kind) {
    case HS_REF_INTRUSIVE:
        follow_counted(visit, ref, pointer, 0, 0);
        break;
    case HS_REF_MAYBE_OWNED:
        follow_counted(visit, ref, pointer, 0, bytes[ref->state] ? HS_EDGE_UNCOUNTED : 0);
        break;
    case HS_REF_SHARED:
        if (hs_word(bytes, ref->state))
            follow_counted(visit, ref, pointer, hs_word(bytes, ref->state), 0);
        break;
    case HS_REF_UNIQUE:
        follow_unique(visit, ref, pointer);
        break;
    case HS_REF_VECTOR:
        follow_array(visit, ref, pointer, hs_word(bytes, ref->state) - pointer,
                     hs_word(bytes, ref->capacity) - pointer);
        break;
    case HS_REF_SMALL_VECTOR:
        follow_small_vector(visit, ref, pointer);
        break;
    case HS_REF_NODE_LIST:
        follow_node_list(visit, ref, pointer);
        break;
    case HS_REF_PYTHON:
        hs_python_link(visit->torch->python, visit->node, pointer, label_of(visit, ref));
        break;
    case HS_REF_WRAPPER:
        follow_wrapper(visit, pointer);
        break;
    case HS_REF_FUNCTION:
        follow_function(visit, ref);
        break;
    case HS_REF_VALUE:
        follow_value(visit, ref);
        break;
    default:
        break;
    }
}

/* Asks for all that an object points to at once, so that the cache misses overlap. */
static void prefetch_pointees(const struct hs_memory *memory, const struct hs_ref_map *map,
                              const uint8_t *bytes)
{
    for (uint32_t index = 0; index < map->ref_count; index++) {
        const struct hs_ref *ref = &map->refs[index];
        hs_addr pointer =
            ref->element && ref->element->size <= HS_LARGEST_CLASS ? hs_word(bytes, ref->data) : 0;
        if (pointer)
            hs_prefetch(hs_memory_loaded(memory, pointer), ref->element->size + HS_CACHE_LINE);
    }
}

static void trace_owned(struct hs_torch *torch, hs_node node, const struct hs_owned *owned)
{
    uint8_t scratch[HS_LARGEST_CLASS];
    const struct hs_ref_map *map = owned->map;
    struct visit visit = {.torch = torch, .node = node, .address = owned->address, .owned = owned};
    for (uint64_t left = owned->count; left; left--, visit.address += map->shape->size) {
        visit.bytes = hs_peek(torch->cursor.memory, visit.address, map->shape->size, scratch);
        if (!visit.bytes) {
            warn_unreadable(&visit, visit.address);
            return;
        }
        prefetch_pointees(torch->cursor.memory, map, visit.bytes);
        for (uint32_t index = 0; index < map->ref_count; index++) {
            struct hs_ref *ref = &map->refs[index];
            if (ref->kind == HS_REF_IF_SET)
                index += visit.bytes[ref->state] ? 0 : ref->extent;
            else if (hs_word(visit.bytes, ref->data))
                follow(&visit, ref, hs_word(visit.bytes, ref->data));
        }
    }
}

void hs_torch_trace(struct hs_torch *torch, hs_node node, hs_addr object, const struct hs_ref_map *map)
{
    if (!map)
        return;
    trace_owned(torch, node, &(struct hs_owned){.address = object, .count = 1, .map = map});
    while (torch->worklist.count) {
        struct hs_owned owned = hs_vec_pop(&torch->worklist);
        trace_owned(torch, node, &owned);
    }
}
