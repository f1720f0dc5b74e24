/* The Python types that wrap torch's C++ objects. */
#include <limits.h>

#include "target/modules.h"
#include "torch/state.h"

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
    struct hs_number value, flags; /* of a pybind11 instance */
    uint8_t owned_flag;
};

static void expand_wrapper(void *context, hs_node node, hs_addr object)
{
    const struct wrapper *wrapper = context;
    hs_torch_walk(wrapper->torch, node, object, hs_plan_of(&wrapper->torch->plans, wrapper->shape));
}

static void expand_bound(void *context, hs_node node, hs_addr object)
{
    const struct wrapper *bound = context;
    hs_addr value = hs_number_at(bound->torch->memory, object, bound->value);
    if (!value || !(hs_number_at(bound->torch->memory, object, bound->flags) & bound->owned_flag))
        return;
    if (bound->shape)
        expand_wrapper(context, node, value);
    else
        hs_torch_guess_object(bound->torch, node, value);
}

static bool is_tensor_type(void *context, hs_addr type, const char *type_name)
{
    (void)type_name;
    return type == ((const struct wrapper *)context)->torch->tensor_type;
}

/* Each class of node has its own static type. They alone, in torch's library, are callable and of this size.
 */
static bool is_node_type(void *context, hs_addr type, const char *type_name)
{
    (void)type_name;
    struct hs_torch *torch = ((const struct wrapper *)context)->torch;
    hs_addr call = hs_number_at(torch->memory, type, torch->cpython.call);
    return hs_number_at(torch->memory, type, torch->cpython.size) == torch->fields.python_node->size &&
           call && hs_module_at(torch->target, call) == hs_module_at(torch->target, torch->function_type) &&
           hs_module_at(torch->target, type);
}

static void claim(struct hs_python_extension extension, void (*expand)(void *, hs_node, hs_addr),
                  struct wrapper wrapper)
{
    extension.expand = expand;
    extension.context = hs_arena_copy(&wrapper.torch->arena, &wrapper, 1, sizeof(wrapper));
    if (extension.context)
        hs_python_extend(wrapper.torch->python, extension);
}

static void claim_bound_classes(struct hs_torch *torch)
{
    struct wrapper bound = {.torch = torch};
    const struct hs_shape *instance = hs_layout_shape(torch->layout, "pybind11::detail::instance");
    struct hs_field owned;
    if (!hs_shape_number(instance, "simple_value_holder", &bound.value) ||
        !hs_shape_field(instance, "owned", &owned))
        return;
    bound.flags = (struct hs_number){owned.offset, 1};
    bound.owned_flag = (uint8_t)(1U << owned.bit_offset % CHAR_BIT);
    for (size_t index = 0; index < HS_COUNT(bound_classes); index++) {
        const char *class_name = bound_classes[index].class_name;
        bound.shape = class_name ? hs_layout_shape(torch->layout, class_name) : NULL;
        claim((struct hs_python_extension){.type_name = bound_classes[index].type_name}, expand_bound, bound);
    }
}

void hs_torch_claim_python_types(struct hs_torch *torch)
{
    const struct {
        struct hs_python_extension extension;
        const struct hs_shape *shape;
    } types[] = {
        {{.claims = is_tensor_type, .role = HS_ROLE_TENSOR}, torch->fields.python_tensor},
        {{.type_name = "torch._C.StorageBase", .role = HS_ROLE_TENSOR}, torch->fields.python_storage},
        {{.type_name = "torch._C._FunctionBase", .role = HS_ROLE_INSTANCE}, torch->fields.python_function},
        {{.claims = is_node_type}, torch->fields.python_node},
    };
    for (size_t index = 0; index < HS_COUNT(types); index++)
        claim(types[index].extension, expand_wrapper,
              (struct wrapper){.torch = torch, .shape = types[index].shape});
    claim_bound_classes(torch);
}
