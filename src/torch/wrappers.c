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

struct bound_class {
    struct hs_torch *torch;
    const struct hs_shape *shape;
    struct hs_number value, flags;
    uint8_t owned_flag;
};

static void walk_as(struct hs_torch *torch, hs_node node, hs_addr object, const struct hs_shape *shape)
{
    hs_torch_walk(torch, node, object, hs_plan_of(&torch->plans, shape));
}

static void expand_tensor(void *context, hs_node node, hs_addr object)
{
    struct hs_torch *torch = context;
    walk_as(torch, node, object, torch->fields.python_tensor);
}

static void expand_storage(void *context, hs_node node, hs_addr object)
{
    struct hs_torch *torch = context;
    walk_as(torch, node, object, torch->fields.python_storage);
}

static void expand_function(void *context, hs_node node, hs_addr object)
{
    struct hs_torch *torch = context;
    walk_as(torch, node, object, torch->fields.python_function);
}

static void expand_node(void *context, hs_node node, hs_addr object)
{
    struct hs_torch *torch = context;
    walk_as(torch, node, object, torch->fields.python_node);
}

static void expand_bound(void *context, hs_node node, hs_addr object)
{
    const struct bound_class *bound = context;
    hs_addr value = hs_number_at(bound->torch->memory, object, bound->value);
    if (!value || !(hs_number_at(bound->torch->memory, object, bound->flags) & bound->owned_flag))
        return;
    if (bound->shape)
        walk_as(bound->torch, node, value, bound->shape);
    else
        hs_torch_guess_object(bound->torch, node, value);
}

static bool is_tensor_type(void *context, hs_addr type, const char *type_name)
{
    (void)type_name;
    return type == ((struct hs_torch *)context)->tensor_type;
}

/* Each class of node has its own static type. They alone, in torch's library, are callable and of this size.
 */
static bool is_node_type(void *context, hs_addr type, const char *type_name)
{
    (void)type_name;
    struct hs_torch *torch = context;
    hs_addr call = hs_number_at(torch->memory, type, torch->cpython.call);
    return hs_number_at(torch->memory, type, torch->cpython.size) == torch->fields.python_node->size &&
           call && hs_module_at(torch->target, call) == hs_module_at(torch->target, torch->function_type) &&
           hs_module_at(torch->target, type);
}

static void claim_bound_classes(struct hs_torch *torch)
{
    struct bound_class bound = {.torch = torch};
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
        void *context = hs_arena_copy(&torch->arena, &bound, 1, sizeof(bound));
        if (context)
            hs_python_extend(torch->python,
                             (struct hs_python_extension){.type_name = bound_classes[index].type_name,
                                                          .expand = expand_bound,
                                                          .context = context});
    }
}

void hs_torch_claim_python_types(struct hs_torch *torch)
{
    const struct hs_python_extension extensions[] = {
        {NULL, is_tensor_type, HS_ROLE_TENSOR, expand_tensor, torch},
        {"torch._C.StorageBase", NULL, HS_ROLE_TENSOR, expand_storage, torch},
        {"torch._C._FunctionBase", NULL, HS_ROLE_INSTANCE, expand_function, torch},
        {NULL, is_node_type, HS_ROLE_OTHER, expand_node, torch},
    };
    for (size_t index = 0; index < HS_COUNT(extensions); index++)
        hs_python_extend(torch->python, extensions[index]);
    claim_bound_classes(torch);
}
