#include "torch/refmap.h"

#include <string.h>

#include "base/text.h"

/* A dump brings its own layout, so even shapes are untrusted. */
enum {
    DEEPEST_SHAPE = 32,
    MOST_VISITS = 1 << 14,
    LONGEST_UNROLLED = 16,
    LONGEST_LABEL = 80,
};

struct compiler {
    struct hs_ref_maps *maps;
    const struct hs_ref_map *map;
    HS_VEC(struct hs_ref) refs;
    unsigned visits;
};

/* Where a member lies in the class, and the outermost field that names it. */
struct place {
    uint32_t offset;
    unsigned depth;
    const char *name; /* "" to hide the edge; NULL while no field has named it */
};

/* How Python spells the fields whose C++ name will not do. NULL leaves the naming to what is inside. */
static const struct {
    const char *field, *spelling;
} spellings[] = {
    {"autograd_meta_", NULL},
    {"extra_meta_", NULL},
    {"backward_info_", NULL},
    {"forward_info_", NULL},
    {"storage_", ""},
    {"cdata", ""},
    {"obj", ""},
    {"_ivalue_", ""},
    {"version_counter_", ""},
    {"base_", "_base"},
    {"next_edges_", "next_functions"},
    {"saved_variables", "saved_tensors"},
    {"saved_variables_", "saved_tensors"},
    {"hooks_", "_backward_hooks"},
    {"backward_hooks", "_backward_hooks"},
    {"post_acc_grad_hooks_", "_post_accumulate_grad_hooks"},
    {"post_accumulate_grad_hooks", "_post_accumulate_grad_hooks"},
    {"anomaly_metadata_", "metadata"},
    {"fw_grad_", "tangent"},
};

static bool is_named(const struct hs_shape *shape, const char *name)
{
    return shape && strcmp(shape->name, name) == 0;
}

static bool is_saved_variable(const struct hs_shape *shape)
{
    return is_named(shape, "torch::autograd::SavedVariable");
}

static const char *spell(struct compiler *compiler, const struct hs_field *field)
{
    for (size_t index = 0; index < HS_COUNT(spellings); index++)
        if (strcmp(field->name, spellings[index].field) == 0)
            return spellings[index].spelling;
    HS_AUTO_TEXT struct hs_text name = {0};
    if (is_saved_variable(field->shape) || is_saved_variable(field->shape->element))
        hs_text_append(&name, "_saved_");
    hs_text_append_inert(&name, field->name, strlen(field->name) - hs_ends_with(field->name, "_"),
                         LONGEST_LABEL);
    return hs_arena_string(&compiler->maps->arena, hs_text_string(&name));
}

static uint32_t bytes_at_state(const struct hs_ref *ref)
{
    if (ref->kind == HS_REF_IF_SET || ref->kind == HS_REF_MAYBE_OWNED)
        return 1;
    return ref->kind == HS_REF_SMALL_VECTOR ? ref->extent : sizeof(hs_addr);
}

/* The walker trusts refs to stay inside the object. */
static bool is_inside(const struct hs_ref *ref, uint64_t size)
{
    uint64_t data_size = ref->kind == HS_REF_FUNCTION ? ref->extent : sizeof(hs_addr);
    uint64_t state_size = bytes_at_state(ref);
    if (state_size > sizeof(hs_addr) || ref->state + state_size > size)
        return false;
    if (ref->kind == HS_REF_IF_SET)
        return true;
    return ref->data + data_size <= size &&
           (ref->kind == HS_REF_NODE_LIST || ref->capacity + state_size <= size);
}

static bool emit(struct compiler *compiler, struct place place, struct hs_ref ref)
{
    ref.is_named = place.name;
    ref.label = place.name && *place.name ? hs_edge_field(place.name) : hs_edge(HS_EDGE_HIDDEN, 0);
    return is_inside(&ref, compiler->map->shape->size) && hs_vec_push(&compiler->refs, ref);
}

static struct hs_ref ref_of(enum hs_ref_kind kind, const struct hs_shape *shape, struct place place)
{
    return (struct hs_ref){.kind = kind,
                           .data = place.offset + shape->data_offset,
                           .state = place.offset + shape->state_offset,
                           .capacity = place.offset + shape->capacity_offset,
                           .extent = shape->state_size,
                           .element = shape->element};
}

static struct place inside(struct place place, uint32_t offset)
{
    return (struct place){.offset = place.offset + offset, .depth = place.depth + 1, .name = place.name};
}

/* NOLINTBEGIN(misc-no-recursion): this follows types, to DEEPEST_SHAPE at most, and never target data. */
static void compile(struct compiler *compiler, const struct hs_shape *shape, struct place place);

static void compile_if_set(struct compiler *compiler, uint32_t flag, const struct hs_shape *shape,
                           struct place place)
{
    size_t guard = compiler->refs.count;
    if (!emit(compiler, place, (struct hs_ref){.kind = HS_REF_IF_SET, .state = flag}))
        return;
    compile(compiler, shape, place);
    compiler->refs.items[guard].extent = (uint32_t)(compiler->refs.count - guard - 1);
    if (compiler->refs.count == guard + 1)
        compiler->refs.count = guard;
}

/* A nested tensor's node records its shape as a tensor: the second of the variant's two alternatives. */
static void compile_input_shape(struct compiler *compiler, const struct hs_shape *variant, struct place place)
{
    static const struct hs_shape tensor = {.kind = HS_SHAPE_INTRUSIVE_PTR, .name = ""};
    struct hs_field index;
    if (hs_shape_field(variant, "_M_index|impl_.index_", &index))
        compile_if_set(compiler, place.offset + index.offset, &tensor, place);
}

static void compile_field(struct compiler *compiler, const struct hs_shape *owner,
                          const struct hs_field *field, struct place place)
{
    const char *name = field->name;
    if (field->shape->kind == HS_SHAPE_INTEGER || field->in_union || strcmp(name, "ob_base") == 0)
        return;
    if (strcmp(name, "pyobj_") == 0 || strcmp(name, "pyobj_slot_") == 0) {
        struct hs_field slot = {0};
        if (field->shape->size == sizeof(hs_addr) || hs_shape_field(field->shape, "pyobj_", &slot))
            emit(compiler, (struct place){0},
                 (struct hs_ref){.kind = HS_REF_WRAPPER, .data = place.offset + slot.offset});
        return;
    }
    if (!place.name && !field->is_base)
        place.name = spell(compiler, field);
    if (is_named(owner, "torch::autograd::InputMetadata") && strcmp(name, "shape_") == 0)
        compile_input_shape(compiler, field->shape, place);
    else if (is_named(owner, "THPStorage") && field->shape->kind == HS_SHAPE_RAW_POINTER)
        /* Early releases count this reference by hand. */
        emit(compiler, place, ref_of(HS_REF_INTRUSIVE, field->shape, place));
    else
        compile(compiler, field->shape, place);
}

static void compile_struct(struct compiler *compiler, const struct hs_shape *shape, struct place place)
{
    if (is_named(shape, "c10::IValue")) {
        emit(compiler, place, (struct hs_ref){.kind = HS_REF_VALUE, .data = place.offset});
        return;
    }
    /* A union does not say which member it holds, and a handle owns nothing. */
    if (shape->is_union || is_named(shape, "c10::SafePyHandle") || is_named(shape, "c10::DataPtr"))
        return;
    if (is_saved_variable(shape))
        emit(compiler, place, (struct hs_ref){.kind = HS_REF_SAVED, .data = place.offset});
    for (uint32_t index = 0; index < shape->field_count && compiler->visits++ < MOST_VISITS; index++) {
        const struct hs_field *field = &shape->fields[index];
        compile_field(compiler, shape, field, inside(place, field->offset));
    }
}

static void compile_maybe_owned(struct compiler *compiler, const struct hs_shape *shape, struct place place)
{
    size_t first = compiler->refs.count;
    compile(compiler, shape->element, inside(place, shape->data_offset));
    if (compiler->refs.count != first + 1)
        return;
    struct hs_ref ref = hs_vec_pop(&compiler->refs);
    ref.kind = HS_REF_MAYBE_OWNED;
    ref.state = place.offset + shape->state_offset;
    emit(compiler, place, ref);
}

static void compile_container(struct compiler *compiler, const struct hs_shape *shape, struct place place)
{
    struct hs_ref ref = ref_of(HS_REF_NODE_LIST, shape, place);
    switch (shape->kind) {
    case HS_SHAPE_ARRAY:
        for (uint32_t index = 0; index < HS_MIN(shape->length, LONGEST_UNROLLED); index++)
            compile(compiler, shape->element, inside(place, index * shape->element->size));
        break;
    case HS_SHAPE_OPTIONAL:
        compile_if_set(compiler, ref.state, shape->element, inside(place, shape->data_offset));
        break;
    case HS_SHAPE_MAYBE_OWNED:
        compile_maybe_owned(compiler, shape, place);
        break;
    case HS_SHAPE_UNIQUE_PTR:
        emit(compiler, place, ref_of(HS_REF_UNIQUE, shape, place));
        break;
    case HS_SHAPE_VECTOR:
        emit(compiler, place, ref_of(HS_REF_VECTOR, shape, place));
        break;
    case HS_SHAPE_SMALL_VECTOR:
        emit(compiler, place, ref_of(HS_REF_SMALL_VECTOR, shape, place));
        break;
    case HS_SHAPE_NODE_LIST:
        ref.capacity = shape->capacity_offset;
        emit(compiler, place, ref);
        break;
    default:
        break;
    }
}

static void compile(struct compiler *compiler, const struct hs_shape *shape, struct place place)
{
    if (place.depth > DEEPEST_SHAPE || compiler->visits++ > MOST_VISITS)
        return;
    struct hs_ref ref = ref_of(HS_REF_FUNCTION, shape, place);
    switch (shape->kind) {
    case HS_SHAPE_STRUCT:
        compile_struct(compiler, shape, place);
        break;
    case HS_SHAPE_RAW_POINTER:
        if (is_named(shape, "_object *") || is_named(shape, "PyObject *"))
            emit(compiler, place, ref_of(HS_REF_PYTHON, shape, place));
        break;
    case HS_SHAPE_INTRUSIVE_PTR:
        emit(compiler, place, ref_of(HS_REF_INTRUSIVE, shape, place));
        break;
    case HS_SHAPE_SHARED_PTR:
        emit(compiler, place, ref_of(HS_REF_SHARED, shape, place));
        break;
    case HS_SHAPE_FUNCTION:
        ref.extent = ref.state - ref.data;
        emit(compiler, place, ref);
        break;
    default:
        if (shape->element && shape->element->size)
            compile_container(compiler, shape, place);
    }
}
/* NOLINTEND(misc-no-recursion) */

static enum hs_kind kind_of(const struct hs_shape *shape)
{
    if (hs_shape_derives_from(shape, "c10::TensorImpl"))
        return HS_KIND_TENSOR;
    if (hs_shape_derives_from(shape, "c10::StorageImpl"))
        return HS_KIND_STORAGE;
    return hs_shape_derives_from(shape, "torch::autograd::Node") ? HS_KIND_AUTOGRAD : HS_KIND_NATIVE;
}

static struct hs_ref_map *find_or_compile(struct hs_ref_maps *maps, const struct hs_shape *shape)
{
    const uint64_t *known = hs_map_find(&maps->by_shape, (uintptr_t)shape);
    if (known)
        return (struct hs_ref_map *)(uintptr_t)*known; /* NOLINT(performance-no-int-to-ptr) */
    struct hs_ref_map *map =
        shape->size <= HS_LARGEST_CLASS ? hs_arena_alloc(&maps->arena, 1, sizeof(*map)) : NULL;
    if (!map || !hs_map_set(&maps->by_shape, (uintptr_t)shape, (uintptr_t)map))
        return NULL;
    *map = (struct hs_ref_map){.shape = shape, .kind = kind_of(shape)};
    struct compiler compiler = {.maps = maps, .map = map};
    compile(&compiler, shape, (struct place){0});
    if (compiler.refs.count)
        map->refs =
            hs_arena_copy(&maps->arena, compiler.refs.items, compiler.refs.count, sizeof(struct hs_ref));
    map->ref_count = map->refs ? (uint32_t)compiler.refs.count : 0;
    hs_vec_deinit(&compiler.refs);
    return map;
}

struct hs_ref_map *hs_ref_map_of(struct hs_ref_maps *maps, const struct hs_shape *shape)
{
    pthread_mutex_lock(&maps->lock);
    struct hs_ref_map *map = find_or_compile(maps, shape);
    pthread_mutex_unlock(&maps->lock);
    return map;
}

void hs_ref_maps_deinit(struct hs_ref_maps *maps)
{
    hs_map_deinit(&maps->by_shape);
    hs_arena_deinit(&maps->arena);
}
