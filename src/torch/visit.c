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
    LONGEST_RUN = 256,
};

static void add_outer_sizes(struct hs_torch *torch, hs_node node, hs_addr tensor)
{
    uint64_t dimensions = hs_get(&torch->cursor, tensor, torch->fields->tensor.dimensions);
    if (dimensions > torch->fields->tensor.inline_dimensions && dimensions < MOST_DIMENSIONS)
        hs_graph_add_block(torch->graph, node, hs_get(&torch->cursor, tensor, torch->fields->tensor.sizes),
                           dimensions * 2 * sizeof(int64_t), HS_BLOCK_TORCH);
}

static void visit(struct hs_torch *torch, hs_node node)
{
    const struct hs_class *class = hs_graph_type(torch->graph, node)->info;
    if (!class)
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

static bool is_torch_kind(enum hs_kind kind)
{
    return kind == HS_KIND_TENSOR || kind == HS_KIND_STORAGE || kind == HS_KIND_AUTOGRAD ||
           kind == HS_KIND_NATIVE;
}

/* The graph visits nodes in order, so runs that end before `node` need not be searched again. */
static bool was_visited_early(struct hs_torch *torch, hs_node node)
{
    while (torch->walk->next_run < torch->walk->early_runs.count &&
           torch->walk->early_runs.items[torch->walk->next_run].end <= node)
        torch->walk->next_run++;
    return torch->walk->next_run < torch->walk->early_runs.count &&
           hs_range_contains(torch->walk->early_runs.items[torch->walk->next_run], node);
}

/*
 * A tensor and its graph were allocated together. Breadth first, a list of losses would be crossed once for
 * each level of its graphs, so what a node queues is visited at once, while it is still in the cache.
 */
static void visit_run(void *context, hs_node node)
{
    struct hs_torch *torch = context;
    struct hs_graph *graph = torch->graph;
    if (was_visited_early(torch, node))
        return;
    struct hs_range run = {graph->nodes.count, graph->nodes.count};
    visit(torch, node);
    for (; run.end < graph->nodes.count && run.end - run.start < LONGEST_RUN; run.end++)
        if (is_torch_kind(hs_graph_kind(graph, (hs_node)run.end)))
            visit(torch, (hs_node)run.end);
    hs_ranges_append(&torch->walk->early_runs, run);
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
    hs_addr call = hs_get(&torch->cursor, type, torch->library->type_call);
    return hs_get(&torch->cursor, type, torch->library->type_size) == torch->fields->python_node->size &&
           call &&
           hs_module_at(torch->target, call) == hs_module_at(torch->target, torch->library->function_type) &&
           hs_module_at(torch->target, type);
}

static void extend(struct hs_python_extension extension, void (*visitor)(void *, hs_node, hs_addr),
                   struct wrapper wrapper)
{
    extension.visit = visitor;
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

static void extend_python(struct hs_torch *torch)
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

struct hs_error *hs_torch_begin(struct hs_torch *torch, struct hs_graph *graph)
{
    static const enum hs_kind kinds[] = {HS_KIND_TENSOR, HS_KIND_STORAGE, HS_KIND_AUTOGRAD, HS_KIND_NATIVE};
    torch->graph = graph;
    torch->walk->items_left = hs_target_most_items(torch->target);
    for (size_t index = 0; index < HS_COUNT(kinds); index++)
        hs_graph_set_visitor(graph, kinds[index], visit_run, torch);
    extend_python(torch);
    return NULL;
}
