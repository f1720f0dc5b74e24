#include "torch/check.h"

#include "target/modules.h"
#include "torch/objects.h"

enum {
    SAMPLES_PER_CLASS = 16,
    MOST_DIMENSIONS = 1024,
    /* malloc rounds a size up, and keeps a remainder that is too small to split off. */
    MOST_SLACK = 2 * HS_MALLOC_ALIGNMENT,
};

static bool sizes_multiply(struct hs_torch *torch, hs_addr tensor, const uint8_t *bytes)
{
    uint64_t dimensions = hs_get_in(bytes, torch->fields->tensor.dimensions);
    hs_addr sizes = hs_tensor_sizes(torch->fields, tensor, bytes);
    uint64_t product = 1;
    for (uint64_t index = 0; index < HS_MIN(dimensions, MOST_DIMENSIONS); index++) {
        uint64_t size = 0;
        if (!hs_read_u64(torch->cursor.memory, sizes + index * sizeof(size), &size))
            return false;
        product *= size;
    }
    return dimensions <= MOST_DIMENSIONS && product == hs_get_in(bytes, torch->fields->tensor.elements);
}

static bool tensor_fits(struct hs_torch *torch, const struct hs_class *class, hs_addr tensor,
                        const uint8_t *bytes)
{
    hs_addr storage = hs_get_in(bytes, torch->fields->tensor.storage);
    const struct hs_class *storage_class = storage ? hs_torch_class_at(torch, storage) : NULL;
    if (storage && (!storage_class || storage_class->kind != HS_KIND_STORAGE ||
                    !hs_torch_references(torch, storage_class, storage)))
        return false;
    /* Sizes need not multiply to numel in a subclass, or in a symbolic tensor, which has no data. */
    bool is_plain = class->is_whole && class->map->shape == torch->fields->tensor.shape && storage &&
                    hs_get(&torch->cursor, storage, torch->fields->storage.data);
    return !is_plain || sizes_multiply(torch, tensor, bytes);
}

bool hs_torch_storage_fits(const struct hs_torch *torch, const uint8_t *bytes)
{
    const struct hs_torch_fields *fields = torch->fields;
    hs_addr deleter = hs_get_in(bytes, fields->storage.deleter);
    return hs_get_in(bytes, fields->storage.device_type) < HS_MOST_DEVICE_TYPES &&
           hs_get_in(bytes, fields->storage.resizable) <= 1 &&
           (!hs_get_in(bytes, fields->storage.context) || hs_module_at(torch->target, deleter));
}

static bool ref_fits(struct hs_torch *torch, const struct hs_ref *ref, const uint8_t *bytes)
{
    hs_addr start = hs_word(bytes, ref->data);
    if (ref->kind == HS_REF_WRAPPER && start > 1)
        return hs_target_mapping_at(torch->target, start);
    if (ref->kind == HS_REF_UNIQUE && start && ref->element->is_polymorphic)
        return hs_torch_class_at(torch, start);
    if ((ref->kind == HS_REF_INTRUSIVE || ref->kind == HS_REF_SHARED) && start && ref->element &&
        ref->element->is_polymorphic)
        return hs_torch_class_at(torch, start);
    if (ref->kind == HS_REF_SMALL_VECTOR) {
        uint64_t capacity = hs_get_in(bytes, hs_accessor_at(ref->capacity, ref->extent));
        return hs_target_mapping_at(torch->target, start) &&
               hs_get_in(bytes, hs_accessor_at(ref->state, ref->extent)) <= capacity;
    }
    if (ref->kind != HS_REF_VECTOR)
        return true;
    hs_addr end = hs_word(bytes, ref->state);
    hs_addr limit = hs_word(bytes, ref->capacity);
    if (!start)
        return !end && !limit;
    return start <= end && end <= limit && (limit - start) % ref->element->size == 0 &&
           hs_target_mapping_at(torch->target, start);
}

static bool refs_fit(struct hs_torch *torch, const struct hs_ref_map *map, const uint8_t *bytes)
{
    for (uint32_t index = 0; index < map->ref_count; index++) {
        const struct hs_ref *ref = &map->refs[index];
        if (ref->kind == HS_REF_IF_SET)
            index += bytes[ref->state] ? 0 : ref->extent;
        else if (!ref_fits(torch, ref, bytes))
            return false;
    }
    return true;
}

bool hs_torch_object_fits(struct hs_torch *torch, const struct hs_class *class, hs_addr object)
{
    uint8_t scratch[HS_LARGEST_CLASS];
    const uint8_t *bytes = hs_peek(torch->cursor.memory, object, class->map->shape->size, scratch);
    if (!bytes || !refs_fit(torch, class->map, bytes))
        return false;
    if (class->kind == HS_KIND_TENSOR)
        return tensor_fits(torch, class, object, bytes);
    return class->kind != HS_KIND_STORAGE || hs_torch_storage_fits(torch, bytes);
}

static bool fills_its_allocation(struct hs_torch *torch, const struct hs_class *class, hs_addr object)
{
    hs_addr start = hs_shared_allocation(object, hs_torch_node_control(torch, class, object));
    uint64_t usable = hs_torch_allocation_size(torch, start);
    uint64_t needed = object - start + class->map->shape->size;
    return !usable || (usable >= needed && (!class->is_whole || usable - needed < MOST_SLACK));
}

/* The walk then reads the base class by the layout, and scans the rest. */
static void fall_back_to_base(struct hs_torch *torch, struct hs_class *class)
{
    struct hs_ref_map *base =
        hs_ref_map_of(&torch->cache->maps, hs_torch_base_shape(torch->fields, class->kind));
    if (base && base != class->map) {
        class->map = base;
        class->is_whole = false;
    }
}

static void count_fit(struct hs_torch *torch, const struct hs_class *class, hs_addr object)
{
    torch->cache->fits[class->kind].checked++;
    torch->cache->fits[class->kind].failed +=
        !fills_its_allocation(torch, class, object) || !hs_torch_object_fits(torch, class, object);
}

/* Few tensors may have an AutogradMeta, so those are sampled apart. */
static void sample_autograd_meta(struct hs_torch *torch, hs_addr tensor)
{
    hs_addr meta = hs_get(&torch->cursor, tensor, torch->fields->tensor.autograd);
    const struct hs_class *class = meta ? hs_torch_class_at(torch, meta) : NULL;
    if (class && class->map && class->kind == HS_KIND_NATIVE)
        count_fit(torch, class, meta);
}

bool hs_torch_sample(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    if (class->kind == HS_KIND_TENSOR && torch->cache->fits[HS_KIND_NATIVE].checked < SAMPLES_PER_CLASS)
        sample_autograd_meta(torch, object);
    if (HS_LIKELY(class->instances_checked >= SAMPLES_PER_CLASS))
        return torch->library->is_layout_exact || class->kind != HS_KIND_TENSOR ||
               torch->cache->fits[HS_KIND_NATIVE].checked >= SAMPLES_PER_CLASS;
    class->instances_checked++;
    bool has_size = fills_its_allocation(torch, class, object);
    /* With the right layout, an object fails only while it is being changed; its size never does. */
    if (!has_size || (!torch->library->is_layout_exact && !hs_torch_object_fits(torch, class, object)))
        fall_back_to_base(torch, class);
    count_fit(torch, class, object);
    return false;
}

struct hs_error *hs_torch_judge_samples(const struct hs_torch *torch)
{
    static const char *const names[HS_KIND_COUNT] = {[HS_KIND_TENSOR] = "tensors",
                                                     [HS_KIND_STORAGE] = "storages",
                                                     [HS_KIND_AUTOGRAD] = "autograd nodes",
                                                     [HS_KIND_NATIVE] = "tensors' autograd records"};
    for (int kind = 0; kind < HS_KIND_COUNT; kind++) {
        struct hs_fit_count fits = torch->cache->fits[kind];
        if (names[kind] && fits.failed > torch->library->is_layout_exact && fits.failed * 2 > fits.checked)
            return hs_error_new(HS_ERROR_UNSUPPORTED, "it misreads %u of %u %s", fits.failed, fits.checked,
                                names[kind]);
    }
    return NULL;
}

static struct hs_error *check_python_type(struct hs_torch *torch, hs_addr type, const struct hs_shape *shape)
{
    uint64_t size = hs_get(&torch->cursor, type, torch->library->type_size);
    if (size == shape->size)
        return NULL;
    return hs_error_new(HS_ERROR_UNSUPPORTED, "it gives %s %u bytes, but the process gives it %llu",
                        shape->name, shape->size, (unsigned long long)size);
}

/* Every torch has this one tensor: of size [0] and stride [1], with no storage and no dtype. */
static struct hs_error *check_undefined_tensor(struct hs_torch *torch)
{
    const struct hs_torch_fields *fields = torch->fields;
    uint8_t scratch[HS_LARGEST_CLASS];
    const uint8_t *bytes =
        hs_peek(torch->cursor.memory, torch->library->undefined_tensor, fields->tensor.shape->size, scratch);
    const struct hs_class *class = hs_torch_class_at(torch, torch->library->undefined_tensor);
    if (!bytes || !class || class->kind != HS_KIND_TENSOR)
        return hs_error_new(HS_ERROR_NOT_FOUND, "the type information in torch's libraries cannot be read");
    uint32_t strides = fields->tensor.sizes.offset + fields->tensor.inline_dimensions * sizeof(int64_t);
    bool fits = hs_get_in(bytes, fields->tensor.dimensions) == 1 && hs_word(bytes, strides) == 1 &&
                !hs_get_in(bytes, fields->tensor.sizes) && !hs_get_in(bytes, fields->tensor.elements) &&
                !hs_get_in(bytes, fields->tensor.storage) &&
                (int64_t)hs_get_in(bytes, fields->tensor.dtype) == fields->undefined_dtype;
    return fits ? NULL : hs_error_new(HS_ERROR_UNSUPPORTED, "it misreads torch's undefined tensor");
}

struct hs_error *hs_torch_check_layout(struct hs_torch *torch)
{
    HS_TRY(check_python_type(torch, torch->library->tensor_type, torch->fields->python_tensor));
    HS_TRY(check_python_type(torch, torch->library->storage_type, torch->fields->python_storage));
    HS_TRY(check_python_type(torch, torch->library->function_type, torch->fields->python_function));
    return check_undefined_tensor(torch);
}
