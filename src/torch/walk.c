/*
 * Runs plans. What has one owner becomes blocks of that owner's node; tensors, storages, autograd nodes and
 * whatever else is shared become nodes.
 */
#include "base/prefetch.h"
#include "torch/state.h"

#define MOST_ELEMENT_BYTES (4 * HS_GIB)
/* Older releases set this bit of the pointer while the C++ object owns its Python object. */
#define OWNS_WRAPPER UINT64_C(1)

enum {
    /* Parts within both limits are too few to be worth remembering. */
    SHALLOW = 2,
    SHORT = 8,
    TAG_BITS = 64,
    /* A scan goes from a class into its vectors, and from a std::function into its lambda. */
    GUESS_DEPTH = 1,
};

/* One object under the walk. */
struct visit {
    struct hs_torch *torch;
    hs_node node;
    hs_addr address;
    const uint8_t *bytes;
    const struct hs_part *part;
};

static void warn_unreadable(const struct visit *visit, hs_addr address)
{
    hs_warn(&visit->torch->target->warnings,
            "Part of a %s (at %#llx) was unreadable or being changed. Tensors and graph nodes that only it "
            "keeps are listed as native, or are missing.",
            hs_graph_type(visit->torch->graph, visit->node)->name, (unsigned long long)address);
}

static hs_edge_label label_of(const struct visit *visit, const struct hs_step *step)
{
    return visit->part->is_named ? visit->part->label : step->label;
}

/* False if corrupt pointers have led here before. */
static bool is_first_visit(const struct visit *visit, hs_addr address, uint64_t count)
{
    if (visit->part->depth < SHALLOW && count <= SHORT)
        return true;
    uint64_t *seen = address < HS_ADDRESS_LIMIT ? hs_map_insert(&visit->torch->parts_seen, address) : NULL;
    if (seen && !(*seen)++)
        return true;
    warn_unreadable(visit, address);
    return false;
}

static void queue(const struct visit *visit, const struct hs_step *step, const struct hs_plan *plan,
                  hs_addr address, uint64_t count)
{
    if (!plan || !plan->step_count || !count || !is_first_visit(visit, address, count))
        return;
    hs_vec_push(&visit->torch->parts, (struct hs_part){.address = address,
                                                       .count = count,
                                                       .plan = plan,
                                                       .label = label_of(visit, step),
                                                       .is_named = visit->part->is_named || step->is_named,
                                                       .depth = visit->part->depth + 1});
}

static uint64_t known_size(const struct hs_plan *plan)
{
    return plan ? plan->shape->size : sizeof(hs_addr);
}

void hs_torch_add_object(struct hs_torch *torch, hs_node node, const struct hs_class *class, hs_addr object,
                         hs_addr control, hs_edge_label label)
{
    hs_addr end = object + known_size(class->plan);
    if (!class->is_whole) {
        hs_addr start = hs_shared_allocation(object, control);
        struct hs_range rest = {end, HS_MAX(end, start + hs_torch_allocation_size(torch, start))};
        hs_torch_guess(torch, node, rest, GUESS_DEPTH, label);
        end = rest.end;
    }
    hs_torch_add_object_blocks(torch, node, object, end - object, control);
}

static void absorb(const struct visit *visit, const struct hs_step *step, const struct hs_class *class,
                   hs_addr object, hs_addr control)
{
    hs_torch_add_object(visit->torch, visit->node, class, object, control, label_of(visit, step));
    queue(visit, step, class->plan, object, 1);
}

hs_node hs_torch_node(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    hs_node node = hs_graph_find(torch->graph, object);
    if (node != HS_NO_NODE)
        return hs_graph_type(torch->graph, node)->kind == class->kind ? node : HS_NO_NODE;
    uint32_t references = hs_torch_references(torch, class, object);
    if (!references)
        return HS_NO_NODE;
    hs_torch_sample(torch, class, object);
    return hs_graph_add_node(torch->graph, object, hs_torch_node_type(torch, class, object), references);
}

/* The class of what a step points to: by its vtable if it has one, else by the pointer's type. */
static struct hs_class *pointee_class(const struct visit *visit, struct hs_step *step, hs_addr object)
{
    struct hs_torch *torch = visit->torch;
    struct hs_plan *declared = hs_step_element_plan(&torch->plans, step);
    bool has_vtable = step->kind != HS_STEP_SHARED && step->kind != HS_STEP_UNIQUE;
    if (!has_vtable && !(declared && declared->shape->is_polymorphic))
        return declared ? hs_torch_static_class(torch, declared) : NULL;
    struct hs_class *class = hs_torch_class_at(torch, object);
    bool must_match = declared && declared->kind != HS_KIND_NATIVE;
    if (class && (!must_match || class->kind == declared->kind))
        return class;
    /* A pointer to a second base class is no fault. */
    if (must_match || !hs_memory_at(torch->memory, object))
        warn_unreadable(visit, object);
    return NULL;
}

/* A count of 0 is an object that is being destroyed, which is no fault. */
static void follow_counted(const struct visit *visit, struct hs_step *step, hs_addr object, hs_addr control,
                           hs_edge_label flags)
{
    struct hs_torch *torch = visit->torch;
    struct hs_class *class =
        object && object != torch->undefined_tensor ? pointee_class(visit, step, object) : NULL;
    if (!class)
        return;
    hs_edge_label label = label_of(visit, step) | flags;
    if (class->kind != HS_KIND_NATIVE) {
        hs_graph_add_edge(torch->graph, visit->node, hs_torch_node(torch, class, object), label);
        return;
    }
    uint32_t references =
        control ? hs_torch_shared_count(torch, control) : hs_torch_intrusive_counts(torch, object).strong;
    if (references == 1)
        absorb(visit, step, class, object, control);
    if (references <= 1)
        return;
    hs_node node = hs_graph_find(torch->graph, object);
    if (node == HS_NO_NODE) {
        node = hs_graph_add_node(torch->graph, object, hs_torch_node_type(torch, class, object), references);
        if (control && node != HS_NO_NODE)
            hs_map_set(&torch->controls, node, control);
    }
    hs_graph_add_edge(torch->graph, visit->node, node, label);
}

static void follow_unique(const struct visit *visit, struct hs_step *step, hs_addr object)
{
    const struct hs_class *class = object ? pointee_class(visit, step, object) : NULL;
    if (class && class->kind == HS_KIND_NATIVE)
        absorb(visit, step, class, object, 0);
}

static void follow_array(const struct visit *visit, struct hs_step *step, hs_addr start, uint64_t used,
                         uint64_t allocated)
{
    struct hs_torch *torch = visit->torch;
    uint32_t size = step->element->size;
    uint64_t items = used / HS_MAX(size, sizeof(hs_addr));
    if (used > allocated || allocated > MOST_ELEMENT_BYTES || used % size || items > torch->items_left ||
        (used && !hs_memory_at(torch->memory, start + used - 1))) {
        warn_unreadable(visit, start);
        return;
    }
    torch->items_left -= items;
    if (start - visit->address >= visit->part->plan->shape->size)
        hs_graph_add_block(torch->graph, visit->node, start, allocated, HS_BLOCK_TORCH);
    queue(visit, step, hs_step_element_plan(&torch->plans, step), start, used / size);
}

static void follow_small_vector(const struct visit *visit, struct hs_step *step, hs_addr start)
{
    uint64_t count = hs_number_in(visit->bytes, (struct hs_number){step->state, step->extent});
    uint64_t capacity = hs_number_in(visit->bytes, (struct hs_number){step->capacity, step->extent});
    follow_array(visit, step, start, count * step->element->size, capacity * step->element->size);
}

static void follow_node_list(const struct visit *visit, struct hs_step *step, hs_addr item)
{
    struct hs_torch *torch = visit->torch;
    for (uint64_t left = hs_word(visit->bytes, step->state); item && left; left--) {
        hs_addr next = 0;
        if (!hs_read_u64(torch->memory, item, &next) || !is_first_visit(visit, item, SHORT + 1))
            return;
        hs_graph_add_block(torch->graph, visit->node, item, (uint64_t)step->capacity + step->element->size,
                           HS_BLOCK_TORCH);
        queue(visit, step, hs_step_element_plan(&torch->plans, step), item + step->capacity, 1);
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
    enum hs_kind kind = visit->part->plan->kind;
    if (!wrapper || (kind == HS_KIND_AUTOGRAD && torch->fields.node.self.size))
        return;
    struct hs_counts counts = hs_torch_intrusive_counts(torch, visit->address);
    hs_edge_label label = hs_edge(HS_EDGE_HIDDEN, 0);
    if (wrapper & OWNS_WRAPPER || (counts.has_wrapper && counts.strong > 1))
        hs_python_link(torch->python, visit->node, wrapper & ~OWNS_WRAPPER, label);
    else if (counts.strong > 1 && kind != HS_KIND_AUTOGRAD && hs_python_is_object(torch->python, wrapper))
        hs_python_link(torch->python, visit->node, wrapper, label | HS_EDGE_UNCOUNTED);
}

static void follow_value(const struct visit *visit, struct hs_step *step)
{
    const struct hs_torch_fields *fields = &visit->torch->fields;
    if (!fields->value.shape || step->data + fields->value.shape->size > visit->part->plan->shape->size)
        return;
    uint64_t tag = hs_number_in(visit->bytes + step->data, fields->value.tag);
    if (tag < TAG_BITS && fields->value.owning_tags >> tag & 1)
        follow_counted(visit, step, hs_number_in(visit->bytes + step->data, fields->value.payload), 0, 0);
}

static void follow_function(const struct visit *visit, const struct hs_step *step)
{
    hs_addr storage = visit->address + step->data;
    if (hs_word(visit->bytes, step->state))
        hs_torch_guess(visit->torch, visit->node, (struct hs_range){storage, storage + step->extent},
                       GUESS_DEPTH, label_of(visit, step));
}

static void follow(const struct visit *visit, struct hs_step *step, hs_addr pointer)
{
    const uint8_t *bytes = visit->bytes;
    switch (step->kind) {
    case HS_STEP_INTRUSIVE:
        follow_counted(visit, step, pointer, 0, 0);
        break;
    case HS_STEP_MAYBE_OWNED:
        follow_counted(visit, step, pointer, 0, bytes[step->state] ? HS_EDGE_UNCOUNTED : 0);
        break;
    case HS_STEP_SHARED:
        if (hs_word(bytes, step->state))
            follow_counted(visit, step, pointer, hs_word(bytes, step->state), 0);
        break;
    case HS_STEP_UNIQUE:
        follow_unique(visit, step, pointer);
        break;
    case HS_STEP_VECTOR:
        follow_array(visit, step, pointer, hs_word(bytes, step->state) - pointer,
                     hs_word(bytes, step->capacity) - pointer);
        break;
    case HS_STEP_SMALL_VECTOR:
        follow_small_vector(visit, step, pointer);
        break;
    case HS_STEP_NODE_LIST:
        follow_node_list(visit, step, pointer);
        break;
    case HS_STEP_PYTHON:
        hs_python_link(visit->torch->python, visit->node, pointer, label_of(visit, step));
        break;
    case HS_STEP_WRAPPER:
        follow_wrapper(visit, pointer);
        break;
    case HS_STEP_FUNCTION:
        follow_function(visit, step);
        break;
    case HS_STEP_VALUE:
        follow_value(visit, step);
        break;
    default:
        break;
    }
}

/* Asks for all that an object points to at once, so that the cache misses overlap. */
static void prefetch_pointees(const struct hs_memory *memory, const struct hs_plan *plan,
                              const uint8_t *bytes)
{
    for (uint32_t index = 0; index < plan->step_count; index++) {
        const struct hs_step *step = &plan->steps[index];
        hs_addr pointer =
            step->element && step->element->size <= HS_LARGEST_PLANNED ? hs_word(bytes, step->data) : 0;
        if (pointer)
            hs_prefetch(hs_memory_loaded(memory, pointer), step->element->size + HS_CACHE_LINE);
    }
}

static void walk_part(struct hs_torch *torch, hs_node node, const struct hs_part *part)
{
    uint8_t scratch[HS_LARGEST_PLANNED];
    const struct hs_plan *plan = part->plan;
    struct visit visit = {.torch = torch, .node = node, .address = part->address, .part = part};
    for (uint64_t left = part->count; left; left--, visit.address += plan->shape->size) {
        visit.bytes = hs_peek(torch->memory, visit.address, plan->shape->size, scratch);
        if (!visit.bytes) {
            warn_unreadable(&visit, visit.address);
            return;
        }
        prefetch_pointees(torch->memory, plan, visit.bytes);
        for (uint32_t index = 0; index < plan->step_count; index++) {
            struct hs_step *step = &plan->steps[index];
            if (step->kind == HS_STEP_IF_SET)
                index += visit.bytes[step->state] ? 0 : step->extent;
            else if (hs_word(visit.bytes, step->data))
                follow(&visit, step, hs_word(visit.bytes, step->data));
        }
    }
}

void hs_torch_walk(struct hs_torch *torch, hs_node node, hs_addr object, const struct hs_plan *plan)
{
    if (!plan)
        return;
    walk_part(torch, node, &(struct hs_part){.address = object, .count = 1, .plan = plan});
    while (torch->parts.count) {
        struct hs_part part = hs_vec_pop(&torch->parts);
        walk_part(torch, node, &part);
    }
}
