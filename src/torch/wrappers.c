#include "torch/wrappers.h"

#include "target/modules.h"
#include "torch/guess.h"
#include "torch/walk.h"

/* pybind11 classes that keep tensors, and the C++ class of each one's value; NULL to scan it. */
static const struct {
    const char *type_name, *class_name;
} bound_classes[] = {
    {"torch._C.ScriptObject", "torch::jit::Object"},
    {"torch._C.ScriptModule", "torch::jit::Object"},
    {"torch._C._autograd.SavedTensor", "torch::autograd::SavedVariable"},
    {"torch._C._distributed_c10d.Reducer", NULL},
};

struct wrapper {
    struct hs_torch *torch;
    const struct hs_shape *shape;
    struct hs_accessor value, is_owned; /* of a pybind11 instance */
};

static void visit_wrapper(void *context, hs_node node, hs_addr object)
{
    const struct wrapper *wrapper = context;
    hs_torch_trace(wrapper->torch, node, object, hs_ref_map_of(&wrapper->torch->cache.maps, wrapper->shape));
}

static void visit_bound(void *context, hs_node node, hs_addr object)
{
    const struct wrapper *bound = context;
    hs_addr value = hs_get(&bound->torch->cursor, object, bound->value);
    if (!value || !hs_get(&bound->torch->cursor, object, bound->is_owned))
        return;
    if (bound->shape)
        visit_wrapper(context, node, value);
    else
        hs_torch_guess_object(bound->torch, node, value);
}

static bool is_tensor_type(void *context, hs_addr type, const char *type_name)
{
    (void)type_name;
    return type == ((const struct wrapper *)context)->torch->library->tensor_type;
}

/* Each class of node has a static type. No other type in torch's library is callable and of this size. */
static bool is_node_type(void *context, hs_addr type, const char *type_name)
{
    (void)type_name;
    struct hs_torch *torch = ((const struct wrapper *)context)->torch;
    hs_addr call = hs_get(&torch->cursor, type, torch->library->cpython.call);
    return hs_get(&torch->cursor, type, torch->library->cpython.size) == torch->fields->python_node->size &&
           call &&
           hs_module_at(torch->target, call) == hs_module_at(torch->target, torch->library->function_type) &&
           hs_module_at(torch->target, type);
}

static void extend(struct hs_python_extension extension, void (*visit)(void *, hs_node, hs_addr),
                   struct wrapper wrapper)
{
    extension.visit = visit;
    extension.context = hs_arena_copy(&wrapper.torch->cache.arena, &wrapper, 1, sizeof(wrapper));
    if (extension.context)
        hs_python_extend(wrapper.torch->python, extension);
}

static void extend_bound_classes(struct hs_torch *torch)
{
    const struct hs_shape *instance = hs_layout_shape(torch->library->layout, "pybind11::detail::instance");
    struct wrapper bound = {.torch = torch,
                            .value = hs_accessor_find(instance, "simple_value_holder"),
                            .is_owned = hs_accessor_find(instance, "owned")};
    if (!bound.value.bits || !bound.is_owned.bits)
        return;
    for (size_t index = 0; index < HS_COUNT(bound_classes); index++) {
        const char *class_name = bound_classes[index].class_name;
        bound.shape = class_name ? hs_layout_shape(torch->library->layout, class_name) : NULL;
        extend((struct hs_python_extension){.type_name = bound_classes[index].type_name}, visit_bound, bound);
    }
}

void hs_torch_extend_python(struct hs_torch *torch)
{
    const struct {
        struct hs_python_extension extension;
        const struct hs_shape *shape;
    } types[] = {
        {{.matches = is_tensor_type, .role = HS_ROLE_TENSOR}, torch->fields->python_tensor},
        {{.type_name = "torch._C.StorageBase", .role = HS_ROLE_TENSOR}, torch->fields->python_storage},
        {{.type_name = "torch._C._FunctionBase", .role = HS_ROLE_INSTANCE}, torch->fields->python_function},
        {{.matches = is_node_type}, torch->fields->python_node},
    };
    for (size_t index = 0; index < HS_COUNT(types); index++)
        extend(types[index].extension, visit_wrapper,
               (struct wrapper){.torch = torch, .shape = types[index].shape});
    extend_bound_classes(torch);
}
