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

uint32_t hs_torch_node_type(struct hs_torch *torch, struct hs_class *class, hs_addr object)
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

hs_node hs_torch_node(struct hs_torch *torch, struct hs_class *class, hs_addr object)
{
    hs_node node = hs_graph_find(torch->graph, object);
    if (node != HS_NO_NODE)
        return hs_graph_kind(torch->graph, node) == class->kind ? node : HS_NO_NODE;
    uint32_t references = hs_torch_references(torch, class, object);
    if (!references)
        return HS_NO_NODE;
    hs_torch_sample(torch, class, object);
    return hs_graph_add_node(torch->graph, object, hs_torch_node_type(torch, class, object), references);
}
