#include "torch/nodes.h"

#include "torch/check.h"
#include "torch/objects.h"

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

static uint32_t add_type(struct hs_torch *torch, const struct hs_class *class, const char *python_name)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_text_append(&name, python_name);
    if (!name.count)
        append_without_namespaces(&name, class->name);
    bool is_data = class->kind == HS_KIND_TENSOR || class->kind == HS_KIND_STORAGE;
    return hs_graph_add_type(torch->graph, (struct hs_type){.name = hs_text_string(&name),
                                                            .kind = class->kind,
                                                            .role = is_data ? HS_ROLE_TENSOR : HS_ROLE_OTHER,
                                                            .flags = HS_TYPE_BUILTIN,
                                                            .info = class});
}

static uint32_t node_type(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    hs_addr function =
        class->is_python_node ? hs_get(&torch->cursor, object, torch->fields->function_object) : 0;
    if (function && hs_python_is_object(torch->python, function)) {
        const char *python_name = hs_python_type_name(torch->python, function);
        uint64_t *type = hs_map_insert(&torch->walk->function_types, (uintptr_t)python_name);
        if (type && !*type)
            *type = add_type(torch, class, python_name);
        return type ? (uint32_t)*type : 0;
    }
    if (!class->type)
        class->type = add_type(torch, class, "");
    return class->type;
}

bool hs_torch_can_use_class(const struct hs_torch *torch, const struct hs_class *class)
{
    hs_node settled_at = class->settled_at;
    return (settled_at && settled_at < torch->graph->horizon) || !hs_graph_defer(torch->graph);
}

hs_node hs_torch_add_node(struct hs_torch *torch, struct hs_class *class, hs_addr object, uint32_t references)
{
    struct hs_graph *graph = torch->graph;
    if (!hs_torch_can_use_class(torch, class))
        return HS_NO_NODE;
    if (graph->is_draft)
        return hs_graph_add_node(graph, object, class->type, references);
    bool is_settled = class->kind == HS_KIND_NATIVE || hs_torch_sample(torch, class, object);
    hs_node node = hs_graph_add_node(graph, object, node_type(torch, class, object), references);
    /* A custom function's nodes have a type for each function, which only the whole graph can look up. */
    if (is_settled && !class->settled_at && !class->is_python_node && node != HS_NO_NODE)
        class->settled_at = node;
    return node;
}

hs_node hs_torch_node(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    hs_node node = hs_graph_find(torch->graph, object);
    uint32_t references = node == HS_NO_NODE ? hs_torch_references(torch, class, object) : 0;
    return references ? hs_torch_add_node(torch, class, object, references) : node;
}
