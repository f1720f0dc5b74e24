#include "torch/fields.h"

#include <stdio.h>

enum {
    LONGEST_CONSTANT = 96,
    TAG_BITS = 64,
};

static const struct {
    const char *enumerator;
    struct hs_dtype dtype;
} dtypes[] = {
    {"Byte", {"uint8", 1}},
    {"Char", {"int8", 1}},
    {"Short", {"int16", 2}},
    {"Int", {"int32", 4}},
    {"Long", {"int64", 8}},
    {"Half", {"float16", 2}},
    {"Float", {"float32", 4}},
    {"Double", {"float64", 8}},
    {"ComplexHalf", {"complex32", 4}},
    {"ComplexFloat", {"complex64", 8}},
    {"ComplexDouble", {"complex128", 16}},
    {"Bool", {"bool", 1}},
    {"QInt8", {"qint8", 1}},
    {"QUInt8", {"quint8", 1}},
    {"QInt32", {"qint32", 4}},
    {"BFloat16", {"bfloat16", 2}},
    {"QUInt4x2", {"quint4x2", 1}},
    {"QUInt2x4", {"quint2x4", 1}},
    {"Bits1x8", {"bits1x8", 1}},
    {"Bits2x4", {"bits2x4", 1}},
    {"Bits4x2", {"bits4x2", 1}},
    {"BComplex32", {"bcomplex32", 4}},
    {"Float8_e5m3fnu", {"float8_e5m3fnu", 1}},
    {"Bits8", {"bits8", 1}},
    {"Bits16", {"bits16", 2}},
    {"Float8_e5m2", {"float8_e5m2", 1}},
    {"Float8_e4m3fn", {"float8_e4m3fn", 1}},
    {"Float8_e5m2fnuz", {"float8_e5m2fnuz", 1}},
    {"Float8_e4m3fnuz", {"float8_e4m3fnuz", 1}},
    {"Float8_e8m0fnu", {"float8_e8m0fnu", 1}},
    {"Float4_e2m1fn_x2", {"float4_e2m1fn_x2", 1}},
    {"UInt16", {"uint16", 2}},
    {"UInt32", {"uint32", 4}},
    {"UInt64", {"uint64", 8}},
};

static const struct {
    const char *enumerator, *name;
} devices[] = {
    {"CPU", "cpu"},
    {"CUDA", "cuda"},
    {"HIP", "hip"},
    {"XLA", "xla"},
    {"XPU", "xpu"},
    {"MPS", "mps"},
    {"Meta", "meta"},
    {"HPU", "hpu"},
    {"MTIA", "mtia"},
    {"Lazy", "lazy"},
    {"IPU", "ipu"},
    {"Vulkan", "vulkan"},
    {"PrivateUse1", "privateuseone"},
};

static const char *const owning_tags[] = {"Tensor",      "Storage",     "Tuple",
                                          "GenericList", "GenericDict", "Object"};

/* Looks fields up, and remembers the first that is missing. */
struct finder {
    const struct hs_layout *layout;
    const struct hs_shape *shape;
    const char *missing;
};

static void require(struct finder *finder, bool found, const char *name)
{
    if (!found && !finder->missing)
        finder->missing = name;
}

static const struct hs_shape *enter(struct finder *finder, const char *name)
{
    finder->shape = hs_layout_shape(finder->layout, name);
    require(finder, finder->shape && finder->shape->size <= HS_LARGEST_CLASS, name);
    return finder->shape;
}

static struct hs_accessor number(struct finder *finder, const char *path)
{
    struct hs_accessor found = hs_accessor_find(finder->shape, path);
    require(finder, found.bits, path);
    return found;
}

/* The member's shape, for a caller that goes on to take a second word of it. */
static const struct hs_shape *member_shape(const struct finder *finder, const char *path)
{
    struct hs_field field;
    return finder->shape && hs_shape_field(finder->shape, path, &field) ? field.shape : NULL;
}

static struct hs_accessor word_at(struct finder *finder, uint64_t offset, const char *name)
{
    require(finder, finder->shape && offset + sizeof(hs_addr) <= finder->shape->size, name);
    return hs_accessor_at((uint32_t)offset, sizeof(hs_addr));
}

static int64_t enumerator(const struct hs_layout *layout, const char *type, const char *name)
{
    char qualified[LONGEST_CONSTANT];
    int64_t value = -1;
    snprintf(qualified, sizeof(qualified), "c10::%s::%s", type, name);
    return hs_layout_constant(layout, qualified, &value) ? value : -1;
}

static void find_counts(struct finder *finder, struct hs_torch_fields *fields)
{

    fields->counts.shape = enter(finder, "c10::intrusive_ptr_target");
    struct hs_accessor combined = hs_accessor_find(finder->shape, "combined_refcount_");
    fields->counts.is_combined = combined.bits;
    if (fields->counts.is_combined) {
        word_at(finder, combined.offset, "combined_refcount_");
        fields->counts.strong = hs_accessor_at(combined.offset, sizeof(uint32_t));
        fields->counts.weak = hs_accessor_at(combined.offset + sizeof(uint32_t), sizeof(uint32_t));
    } else {
        fields->counts.strong = number(finder, "refcount_");
        fields->counts.weak = number(finder, "weakcount_");
    }
}

static void find_tensor(struct finder *finder, struct hs_torch_fields *fields)
{
    static const char sizes_path[] = "sizes_and_strides_.inlineStorage_";
    fields->tensor.shape = enter(finder, "c10::TensorImpl");
    fields->tensor.storage = number(finder, "storage_.storage_impl_");
    fields->tensor.autograd = number(finder, "autograd_meta_");
    fields->tensor.dimensions = number(finder, "sizes_and_strides_.size_");
    fields->tensor.sizes = number(finder, sizes_path);
    fields->tensor.elements = number(finder, "numel_");
    fields->tensor.dtype = number(finder, "data_type_.index_");
    /* The array holds sizes, then as many strides. */
    struct hs_accessor sizes = fields->tensor.sizes;
    fields->tensor.inline_dimensions = sizes.size / (2 * sizeof(int64_t));
    require(finder,
            fields->tensor.inline_dimensions && (uint64_t)sizes.offset + sizes.size <= finder->shape->size,
            sizes_path);

    fields->autograd.shape = enter(finder, "torch::autograd::AutogradMeta");
    fields->autograd.grad = number(finder, "grad_.impl_");
    fields->autograd.grad_fn = number(finder, "grad_fn_");
    fields->autograd.requires_grad = number(finder, "requires_grad_");
}

static void find_storage(struct finder *finder, struct hs_torch_fields *fields)
{
    fields->storage.shape = enter(finder, "c10::StorageImpl");
    fields->storage.data = number(finder, "data_ptr_.ptr_.data_");
    fields->storage.context = number(finder, "data_ptr_.ptr_.ctx_");
    fields->storage.device_type = number(finder, "data_ptr_.device_.type_");
    fields->storage.device_index = number(finder, "data_ptr_.device_.index_");
    fields->storage.bytes = number(finder, "size_bytes_");
    fields->storage.resizable = number(finder, "resizable_");
    /* The context is a unique_ptr of two words, and the other one is its deleter. */
    const struct hs_shape *context = member_shape(finder, "data_ptr_.ptr_.ctx_");
    uint64_t offset = fields->storage.context.offset;
    fields->storage.deleter =
        word_at(finder, context && context->data_offset ? offset - sizeof(hs_addr) : offset + sizeof(hs_addr),
                "ctx_");
}

static void find_node(struct finder *finder, struct hs_torch_fields *fields)
{
    fields->node.shape = enter(finder, "torch::autograd::Node");
    fields->node.sequence_number = number(finder, "sequence_nr_");
    if (finder->shape && !hs_shape_derives_from(finder->shape, "c10::intrusive_ptr_target")) {
        const struct hs_shape *self = member_shape(finder, "_M_weak_this");
        fields->node.self = number(finder, "_M_weak_this");
        if (self)
            fields->node.control = word_at(
                finder, fields->node.self.offset - self->data_offset + self->state_offset, "_M_weak_this");
    }
    enter(finder, "torch::autograd::PyNode");
    fields->function_object = number(finder, "obj|pyobj_slot_.pyobj_");

    fields->saved.shape = enter(finder, "torch::autograd::SavedVariable");
    fields->saved.data = number(finder, "data_.impl_");
    fields->saved.hooks = number(finder, "hooks_");
    fields->saved.version = number(finder, "saved_version_");
    fields->saved.is_empty = number(finder, "was_default_constructed_");
}

static void find_value(const struct hs_layout *layout, struct hs_torch_fields *fields)
{
    const struct hs_shape *shape = hs_layout_shape(layout, "c10::IValue");
    fields->value.payload = hs_accessor_find(shape, "payload");
    fields->value.tag = hs_accessor_find(shape, "tag");
    if (!fields->value.payload.bits || !fields->value.tag.bits)
        return;
    fields->value.shape = shape;
    for (size_t index = 0; index < HS_COUNT(owning_tags); index++) {
        int64_t tag = enumerator(layout, "IValue::Tag", owning_tags[index]);
        if (tag >= 0 && tag < TAG_BITS)
            fields->value.owning_tags |= UINT64_C(1) << tag;
    }
}

static void find_enumerators(struct finder *finder, struct hs_torch_fields *fields)
{
    for (size_t index = 0; index < HS_COUNT(dtypes); index++) {
        int64_t value = enumerator(finder->layout, "ScalarType", dtypes[index].enumerator);
        if (value >= 0 && value < HS_MOST_DTYPES)
            fields->dtypes[value] = dtypes[index].dtype;
    }
    for (size_t index = 0; index < HS_COUNT(devices); index++) {
        int64_t value = enumerator(finder->layout, "DeviceType", devices[index].enumerator);
        if (value >= 0 && value < HS_MOST_DEVICE_TYPES)
            fields->devices[value] = devices[index].name;
    }
    fields->undefined_dtype = enumerator(finder->layout, "ScalarType", "Undefined");
    fields->cpu_device = enumerator(finder->layout, "DeviceType", "CPU");
    fields->meta_device = enumerator(finder->layout, "DeviceType", "Meta");
    require(finder, fields->undefined_dtype >= 0, "c10::ScalarType");
    require(finder, (uint64_t)fields->cpu_device < HS_MOST_DEVICE_TYPES && fields->meta_device >= 0,
            "c10::DeviceType");
}

struct hs_error *hs_torch_fields_init(struct hs_torch_fields *fields, const struct hs_layout *layout)
{
    struct finder finder = {.layout = layout};
    *fields = (struct hs_torch_fields){0};
    find_counts(&finder, fields);
    find_tensor(&finder, fields);
    find_storage(&finder, fields);
    find_node(&finder, fields);
    find_value(layout, fields);
    find_enumerators(&finder, fields);
    fields->python_tensor = enter(&finder, "THPVariable");
    fields->python_storage = enter(&finder, "THPStorage");
    fields->python_node = enter(&finder, "torch::autograd::THPCppFunction");
    fields->python_function = enter(&finder, "THPFunction");
    fields->function_is_freed = number(&finder, "has_freed_buffers");
    if (finder.missing)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "it lacks %s", finder.missing);
    uint32_t smallest = HS_MIN(fields->tensor.shape->size, fields->storage.shape->size);
    if (fields->counts.shape->size > HS_MIN(smallest, fields->node.shape->size))
        return hs_error_new(HS_ERROR_CORRUPT, "a class in it is smaller than its base");
    return NULL;
}
