/* From a vtable to a class, and from a class to its type in the graph. */
#include "target/modules.h"
#include "target/rtti.h"
#include "torch/state.h"

enum {
    MOST_BASES = 16,
    LONGEST_TYPE_NAME = 128,
};

static void find_plan(struct hs_torch *torch, struct hs_class *class, hs_addr type)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    for (int distance = 0; distance < MOST_BASES && hs_rtti_append_name(torch->target, type, &name);
         distance++) {
        const struct hs_shape *shape = hs_layout_shape(torch->layout, hs_text_string(&name));
        if (shape && shape->kind == HS_SHAPE_STRUCT) {
            class->plan = hs_plan_of(&torch->plans, shape);
            class->is_whole = class->plan && !distance;
            return;
        }
        hs_text_truncate(&name, 0);
        type = hs_rtti_primary_base(torch->target, type);
    }
}

const struct hs_shape *hs_torch_base_shape(const struct hs_torch_fields *fields, enum hs_kind kind)
{
    if (kind == HS_KIND_TENSOR)
        return fields->tensor.shape;
    return kind == HS_KIND_STORAGE ? fields->storage.shape : fields->node.shape;
}

static struct hs_class *make_class(struct hs_torch *torch, hs_addr vtable)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_addr type = hs_rtti_type(torch->target, vtable);
    if (!type || !hs_rtti_append_name(torch->target, type, &name))
        return NULL;
    struct hs_class *class = hs_arena_alloc(&torch->arena, 1, sizeof(*class));
    if (!class)
        return NULL;
    class->name = hs_arena_string(&torch->arena, hs_text_string(&name));
    find_plan(torch, class, type);
    class->kind = class->plan ? class->plan->kind : HS_KIND_NATIVE;
    /* Readers take the fields of the base class from a subclass's bytes. */
    if (class->plan && class->kind != HS_KIND_NATIVE &&
        class->plan->shape->size < hs_torch_base_shape(&torch->fields, class->kind)->size)
        return NULL;
    class->is_python_node = strcmp(class->name, "torch::autograd::PyNode") == 0;
    class->is_opaque_tensor = hs_starts_with(class->name, "at::OpaqueTensorImpl<");
    return class;
}

struct hs_class *hs_torch_class(struct hs_torch *torch, hs_addr vtable)
{
    if (vtable >= HS_ADDRESS_LIMIT)
        return NULL;
    const uint64_t *known = hs_map_find(&torch->classes, vtable);
    if (HS_LIKELY(known))
        return (struct hs_class *)(uintptr_t)*known; /* NOLINT(performance-no-int-to-ptr) */
    /* Wild words must not grow the map. */
    if (!hs_module_at(torch->target, vtable))
        return NULL;
    struct hs_class *class = make_class(torch, vtable);
    return hs_map_set(&torch->classes, vtable, (uintptr_t) class) ? class : NULL;
}

struct hs_class *hs_torch_class_at(struct hs_torch *torch, hs_addr object)
{
    hs_addr vtable = 0;
    bool is_read = object % sizeof(hs_addr) == 0 && hs_read_u64(torch->memory, object, &vtable);
    return is_read ? hs_torch_class(torch, vtable) : NULL;
}

struct hs_class *hs_torch_static_class(struct hs_torch *torch, struct hs_plan *plan)
{
    uint64_t *known = hs_map_insert(&torch->static_classes, (uintptr_t)plan);
    if (!known || *known)
        return known ? (struct hs_class *)(uintptr_t)*known : NULL; /* NOLINT(performance-no-int-to-ptr) */
    const char *name = plan->shape->name;
    struct hs_class class = {.name = hs_arena_inert(&torch->arena, name, strlen(name), LONGEST_TYPE_NAME),
                             .plan = plan,
                             .kind = HS_KIND_NATIVE,
                             .is_whole = true};
    struct hs_class *copy = hs_arena_copy(&torch->arena, &class, 1, sizeof(class));
    *known = (uintptr_t)copy;
    return copy;
}

static void append_type_name(struct hs_torch *torch, hs_addr type, struct hs_text *name)
{
    char raw[LONGEST_TYPE_NAME];
    if (!hs_read_string(torch->memory, hs_number_at(torch->memory, type, torch->cpython.name), raw,
                        sizeof(raw)))
        return;
    const char *dot = strrchr(raw, '.');
    const char *start = dot ? dot + 1 : raw;
    hs_text_append_inert(name, start, strlen(start), LONGEST_TYPE_NAME);
}

/* "torch::autograd::CppNode<vision::Align>" becomes "CppNode<Align>". */
static void append_without_namespaces(struct hs_text *text, const char *name)
{
    size_t start = text->count;
    for (; *name; name++) {
        if (hs_starts_with(name, "::")) {
            hs_text_truncate(text, start);
            name++;
            continue;
        }
        hs_text_append_bytes(text, name, 1);
        if (*name == '<' || *name == ',')
            start = text->count;
    }
}

static uint32_t add_type(struct hs_torch *torch, const struct hs_class *class, hs_addr python_type)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    if (python_type)
        append_type_name(torch, python_type, &name);
    if (!name.count)
        append_without_namespaces(&name, class->name);
    bool is_data = class->kind == HS_KIND_TENSOR || class->kind == HS_KIND_STORAGE;
    return hs_graph_add_type(torch->graph, (struct hs_type){.name = hs_text_string(&name),
                                                            .kind = class->kind,
                                                            .role = is_data ? HS_ROLE_TENSOR : HS_ROLE_OTHER,
                                                            .flags = HS_TYPE_BUILTIN,
                                                            .plan = class});
}

uint32_t hs_torch_node_type(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    hs_addr function =
        class->is_python_node ? hs_number_at(torch->memory, object, torch->fields.function_object) : 0;
    if (function && hs_python_is_object(torch->python, function)) {
        hs_addr python_type = hs_number_at(torch->memory, function, torch->cpython.type);
        uint64_t *type = hs_map_insert(&torch->function_types, python_type);
        if (type && !*type)
            *type = add_type(torch, class, python_type);
        return type ? (uint32_t)*type : 0;
    }
    if (!class->type)
        class->type = add_type(torch, class, 0);
    return class->type;
}
