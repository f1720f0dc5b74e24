#include "python/plan.h"

#include "python/known.h"
#include "target/modules.h"

#define LARGEST_INSTANCE (64 * HS_MIB)
enum {
    MOST_BASES = 256,

    MOST_MEMBERS = 4096,
    MOST_SCANNED_BYTES = 8192,
};

/* One type on the way from `object` to the type that is being planned. */
struct layer {
    hs_addr type;
    char name[HS_PY_LONGEST_NAME]; /* raw */
    uint64_t start, end;           /* the bytes that it adds to an instance */
    bool is_written_in_c;
};

static bool is_type(struct hs_python *python, hs_addr type)
{
    const struct hs_py_fields *at = &python->at;
    if (type % HS_PY_WORD || !hs_memory_at(python->memory, type))
        return false;
    /* By its bases, not its own type: a class can be made an instance of itself. */
    hs_addr metaclass = hs_py_get(python, type, at->object_type);
    for (int depth = 0; metaclass != python->type_type; depth++) {
        if (depth == MOST_BASES ||
            !(hs_py_get(python, metaclass, at->type_flags) & at->constant.is_metaclass))
            return false;
        metaclass = hs_py_get(python, metaclass, at->type_base);
    }
    uint64_t size = hs_py_get(python, type, at->type_basic_size);
    /* Some compiled-in types are used without ever having been made ready. */
    return hs_py_get(python, type, at->object_references) && size >= at->size.object &&
           size <= LARGEST_INSTANCE && hs_py_get(python, type, at->type_item_size) <= LARGEST_INSTANCE &&
           ((hs_py_get(python, type, at->type_flags) & at->constant.is_ready) ||
            hs_module_at(python->target, type));
}

static struct layer read_layer(struct hs_python *python, hs_addr type, uint64_t start)
{
    const struct hs_py_fields *at = &python->at;
    struct layer layer = {.type = type, .start = start, .end = hs_py_get(python, type, at->type_basic_size)};
    hs_addr name = hs_py_get(python, type, at->type_name);
    if (!hs_read_string(python->memory, name, layer.name, sizeof(layer.name)))
        layer.name[0] = '\0';
    /* Only a class statement makes tp_name point at the characters of __name__. */
    layer.is_written_in_c = true;
    if (hs_py_get(python, type, at->type_flags) & at->constant.is_heap_type) {
        hs_addr str = hs_py_get(python, type, at->class_name);
        layer.is_written_in_c = name != str + at->size.ascii && name != hs_py_get(python, str, at->str_utf8);
    }
    return layer;
}

static const char *inert(struct hs_python *python, const char *raw)
{
    struct hs_arena *arena = python->graph ? &python->graph->arena : &python->arena;
    return hs_arena_inert(arena, raw, strlen(raw), HS_PY_LONGEST_NAME);
}

static void add_member(struct hs_py_plan *plan, uint64_t offset, hs_edge_label label)
{
    if (offset % HS_PY_WORD || offset > plan->basic_size - HS_PY_WORD || (int64_t)offset == plan->dict_offset)
        return;
    hs_vec_each (member, &plan->members)
        if (member->offset == offset)
            return;
    if (plan->members.count < MOST_MEMBERS)
        hs_vec_push(&plan->members, (struct hs_py_member){.offset = (uint32_t)offset, .label = label});
}

static void name_item(struct hs_py_plan *plan, uint64_t index, hs_edge_label label)
{
    while (index < MOST_MEMBERS && plan->item_labels.count <= index)
        if (!hs_vec_push(&plan->item_labels, 0))
            return;
    if (index < plan->item_labels.count)
        plan->item_labels.items[index] = label;
}

/* What tp_members declares: a class's __slots__, a C type's attributes, and a struct sequence's items. */
static void add_declared_members(struct hs_python *python, struct hs_py_plan *plan, const struct layer *layer)
{
    const struct hs_py_fields *at = &python->at;
    hs_addr definition = hs_py_get(python, layer->type, at->type_members);
    for (int count = 0; definition && count < MOST_MEMBERS; count++, definition += at->size.member) {
        char name[HS_PY_LONGEST_NAME];
        if (!hs_read_string(python->memory, hs_py_get(python, definition, at->member_name), name,
                            sizeof(name)))
            return;
        uint64_t kind = (uint64_t)hs_py_number(python, definition, at->member_kind);
        uint64_t offset = hs_py_get(python, definition, at->member_offset);
        if (kind != at->constant.member_object && kind != at->constant.member_required_object)
            continue;
        hs_edge_label label = hs_edge_field(inert(python, name));
        if (plan->body == HS_PY_BODY_TUPLE && offset >= at->tuple_items.offset)
            name_item(plan, (offset - at->tuple_items.offset) / HS_PY_WORD, label);
        else if (offset >= layer->start && offset != hs_py_get(python, plan->type, at->type_weak_list_offset))
            add_member(plan, offset, label);
    }
}

static void add_scanned_members(struct hs_python *python, struct hs_py_plan *plan, const struct layer *layer)
{
    uint64_t weak_list = hs_py_get(python, plan->type, python->at.type_weak_list_offset);
    uint64_t end = HS_MIN(layer->end, MOST_SCANNED_BYTES);
    for (uint64_t offset = hs_align_up(layer->start, HS_PY_WORD); offset < end; offset += HS_PY_WORD)
        if (offset != weak_list)
            add_member(plan, offset, hs_edge(HS_EDGE_MEMBER, 0) | HS_EDGE_GUESSED);
}

static void apply_known_type(struct hs_python *python, struct hs_py_plan *plan,
                             const struct hs_py_known_type *known)
{
    plan->body = known->body;
    plan->role = known->role;
    plan->expand = known->expand;
    plan->unseen_references = known->unseen_references;
    for (const struct hs_py_known_member *member = known->members; member && member->member; member++) {
        struct hs_py_field field = hs_py_field_find(python->layout, known->shape, member->member);
        if (field.is_present)
            add_member(plan, field.offset,
                       (member->spelling ? hs_edge_field(member->spelling) : 0) | member->flags);
    }
}

static bool apply_extension(struct hs_python *python, struct hs_py_plan *plan, const struct layer *layer)
{
    hs_vec_each (extension, &python->extensions) {
        if (extension->type_name ? strcmp(extension->type_name, layer->name) == 0
                                 : extension->claims(extension->context, layer->type, layer->name)) {
            plan->extension = *extension;
            plan->role = extension->role;
            return true;
        }
    }
    return false;
}

static void apply_layer(struct hs_python *python, struct hs_py_plan *plan, const struct layer *layer)
{
    if (!layer->is_written_in_c) {
        add_declared_members(python, plan, layer);
        return;
    }
    if (apply_extension(python, plan, layer))
        return;
    const struct hs_py_known_type *known = hs_py_known_type(python, layer->type, layer->name);
    if (known)
        apply_known_type(python, plan, known);
    if (known && !known->is_scanned)
        return;
    size_t inherited = plan->members.count;
    add_declared_members(python, plan, layer);
    for (size_t index = inherited; index < plan->members.count; index++)
        plan->members.items[index].may_borrow_class = true;
    /* What follows the header of a tuple, an int or a bytes is its items. */
    if (!plan->item_size || plan->body == HS_PY_BODY_PLAIN || plan->body == HS_PY_BODY_CLASS)
        add_scanned_members(python, plan, layer);
    if (layer->end > layer->start && plan->body == HS_PY_BODY_PLAIN)
        plan->scans_items = plan->item_size == HS_PY_WORD && (plan->flags & python->at.constant.has_gc);
}

static void apply_layers(struct hs_python *python, struct hs_py_plan *plan)
{
    hs_addr bases[MOST_BASES];
    size_t count = 0;
    for (hs_addr type = plan->type; count < MOST_BASES && is_type(python, type);
         type = hs_py_get(python, type, python->at.type_base))
        bases[count++] = type;
    struct layer layer = {.end = python->at.size.object};
    while (count) {
        layer = read_layer(python, bases[--count], layer.end);
        apply_layer(python, plan, &layer);
    }
    const char *dot = layer.is_written_in_c ? strrchr(layer.name, '.') : NULL;
    plan->name = inert(python, dot ? dot + 1 : layer.name);
    plan->is_written_in_c = layer.is_written_in_c;
}

static void describe(struct hs_python *python, struct hs_py_plan *plan)
{
    const struct hs_py_fields *at = &python->at;
    plan->flags = hs_py_get(python, plan->type, at->type_flags);
    plan->basic_size = (uint32_t)hs_py_get(python, plan->type, at->type_basic_size);
    plan->item_size = (uint32_t)hs_py_get(python, plan->type, at->type_item_size);
    if (!(plan->flags & at->constant.has_managed_dict))
        plan->dict_offset = (int64_t)hs_py_get(python, plan->type, at->type_dict_offset);
    if (plan->flags & (at->constant.has_managed_dict | at->constant.has_managed_weak_list))
        plan->header_size = (uint32_t)at->constant.preheader_size;
    if (plan->flags & at->constant.has_gc)
        plan->header_size += (uint32_t)at->size.gc_head;
    apply_layers(python, plan);

    bool has_dict = plan->dict_offset || (plan->flags & at->constant.has_managed_dict);
    if (plan->role == HS_ROLE_OTHER && (has_dict || (!plan->is_written_in_c && plan->members.count)))
        plan->role = HS_ROLE_INSTANCE;
    plan->is_leaf = !has_dict && !plan->members.count && !plan->expand && !plan->extension.expand &&
                    !(plan->flags & (at->constant.has_gc | at->constant.is_heap_type));
}

static struct hs_py_plan *make_plan(struct hs_python *python, hs_addr type)
{
    struct hs_py_plan *plan = is_type(python, type) ? hs_arena_alloc(&python->arena, 1, sizeof(*plan)) : NULL;
    if (!plan || !hs_vec_push(&python->plans, plan))
        return NULL;
    hs_map_set(&python->plan_places, type, python->plans.count - 1);
    plan->type = type;
    describe(python, plan);
    return plan;
}

struct hs_py_plan *hs_py_plan_slowly(struct hs_python *python, hs_addr type)
{
    if (!type || type >= HS_ADDRESS_LIMIT)
        return NULL;
    const uint64_t *place = hs_map_find(&python->plan_places, type);
    /* This tests guesses too, whose failed reads say nothing about the object that is being expanded. */
    bool had_missed = python->has_missed;
    struct hs_py_plan *plan = place ? python->plans.items[*place] : make_plan(python, type);
    python->has_missed = had_missed;
    if (plan)
        *hs_py_recent_plan(python, type) = plan;
    return plan;
}

void hs_py_forget_plans(struct hs_python *python)
{
    hs_vec_each (plan, &python->plans) {
        hs_vec_deinit(&(*plan)->members);
        hs_vec_deinit(&(*plan)->item_labels);
    }
    hs_vec_deinit(&python->plans);
    hs_map_deinit(&python->plan_places);
    python->plan_places = (struct hs_map){0};
    memset((void *)python->recent_plans, 0, sizeof(python->recent_plans));
}
