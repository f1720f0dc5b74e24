/* Starts the walk, with visitors for torch's C++ objects and for the Python objects that wrap them. */
#include "base/ranges.h"
#include "target/modules.h"
#include "torch/describe.h"
#include "torch/guess.h"
#include "torch/nodes.h"
#include "torch/objects.h"
#include "torch/storages.h"
#include "torch/torch.h"
#include "torch/walk.h"

enum {
    MOST_DIMENSIONS = 1 << 16,
};

static void add_outer_sizes(struct hs_torch *torch, hs_node node, hs_addr tensor)
{
    uint64_t dimensions = hs_get(&torch->cursor, tensor, torch->fields->tensor.dimensions);
    if (dimensions > torch->fields->tensor.inline_dimensions && dimensions < MOST_DIMENSIONS)
        hs_graph_add_block(torch->graph, node, hs_get(&torch->cursor, tensor, torch->fields->tensor.sizes),
                           dimensions * 2 * sizeof(int64_t), HS_BLOCK_TORCH);
}

static void visit(void *context, hs_node node)
{
    struct hs_torch *torch = context;
    const struct hs_class *class = hs_graph_type(torch->graph, node)->info;
    if (!class || !hs_torch_can_use_class(torch, class) ||
        (class->kind == HS_KIND_NATIVE && hs_graph_defer(torch->graph)))
        return;
    hs_addr object = hs_graph_address(torch->graph, node);
    const uint64_t *control =
        class->kind == HS_KIND_NATIVE ? hs_map_find(&torch->walk->controls, node) : NULL;
    hs_torch_add_object(torch, node, class, object,
                        control ? *control : hs_torch_node_control(torch, class, object),
                        hs_edge(HS_EDGE_MEMBER, 0));
    hs_torch_trace(torch, node, object, class->map);
    if (class->kind == HS_KIND_AUTOGRAD)
        hs_torch_note_autograd_facts(torch, node);
    if (class->kind == HS_KIND_STORAGE)
        hs_torch_visit_storage(torch, node, object);
    if (class->kind == HS_KIND_TENSOR)
        add_outer_sizes(torch, node, object);
    if (class->kind == HS_KIND_TENSOR && class->is_opaque_tensor)
        hs_torch_visit_opaque_tensor(torch, node, object);
}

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
    const struct hs_torch *torch;
    const struct hs_ref_map *map;       /* or NULL */
    struct hs_accessor value, is_owned; /* of a pybind11 instance */
};

/* The torch cursor of the thread that has `python`. */
static struct hs_torch *cursor_beside(const struct hs_python *python)
{
    return hs_python_graph(python)->walkers[HS_KIND_TENSOR].context;
}

static void visit_wrapper(void *context, struct hs_python *python, hs_node node, hs_addr object)
{
    const struct wrapper *wrapper = context;
    hs_torch_trace(cursor_beside(python), node, object, wrapper->map);
}

static void visit_bound(void *context, struct hs_python *python, hs_node node, hs_addr object)
{
    const struct wrapper *bound = context;
    struct hs_torch *torch = cursor_beside(python);
    hs_addr value = hs_get(&torch->cursor, object, bound->value);
    if (!value || !hs_get(&torch->cursor, object, bound->is_owned))
        return;
    if (bound->map)
        hs_torch_trace(torch, node, value, bound->map);
    else
        hs_torch_guess_object(torch, node, value);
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
    const struct hs_torch *torch = ((const struct wrapper *)context)->torch;
    struct hs_cursor cursor = {.memory = &torch->target->memory};
    hs_addr call = hs_get(&cursor, type, torch->library->type_call);
    return hs_get(&cursor, type, torch->library->type_size) == torch->fields->python_node->size && call &&
           hs_module_at(torch->target, call) == hs_module_at(torch->target, torch->library->function_type) &&
           hs_module_at(torch->target, type);
}

/* `shape` may be NULL. */
static void extend(struct hs_python_extension extension, const struct hs_shape *shape, struct wrapper wrapper)
{
    wrapper.map = shape ? hs_ref_map_of(&wrapper.torch->cache->maps, shape) : NULL;
    extension.context = hs_arena_copy(&wrapper.torch->cache->arena, &wrapper, 1, sizeof(wrapper));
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
        extend(
            (struct hs_python_extension){.type_name = bound_classes[index].type_name, .visit = visit_bound},
            class_name ? hs_layout_shape(torch->library->layout, class_name) : NULL, bound);
    }
}

static void extend_python(struct hs_torch *torch)
{
    struct {
        struct hs_python_extension extension;
        const struct hs_shape *shape;
    } types[] = {
        {{.matches = is_tensor_type, .role = HS_ROLE_TENSOR}, torch->fields->python_tensor},
        {{.type_name = "torch._C.StorageBase", .role = HS_ROLE_TENSOR}, torch->fields->python_storage},
        {{.type_name = "torch._C._FunctionBase", .role = HS_ROLE_INSTANCE}, torch->fields->python_function},
        {{.matches = is_node_type}, torch->fields->python_node},
    };
    for (size_t index = 0; index < HS_COUNT(types); index++) {
        types[index].extension.visit = visit_wrapper;
        extend(types[index].extension, types[index].shape, (struct wrapper){.torch = torch});
    }
    extend_bound_classes(torch);
}

void hs_torch_join_walk(struct hs_torch *clone, struct hs_graph *desk)
{
    clone->graph = desk;
    desk->walkers[HS_KIND_TENSOR] = desk->walkers[HS_KIND_NATIVE] = (struct hs_walker){visit, clone, NULL};
    desk->walkers[HS_KIND_STORAGE] = (struct hs_walker){visit, clone, hs_torch_keep_storage_data};
    desk->walkers[HS_KIND_AUTOGRAD] = (struct hs_walker){visit, clone, hs_torch_keep_autograd_facts};
}

struct hs_error *hs_torch_begin(struct hs_torch *torch, struct hs_graph *graph)
{
    hs_torch_join_walk(torch, graph);
    extend_python(torch);
    return NULL;
}
