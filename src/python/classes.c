#include "python/classes.h"

#include "python/dict.h"
#include "python/values.h"

enum {
    MOST_ANCESTORS = 256,
    MOST_FIELDS = 4096,
};

static const struct {
    const char *module, *name;
    unsigned flags;
} torch_classes[] = {
    {"torch.nn.modules.module", "Module", HS_TYPE_MODEL},
    {"torch.optim.optimizer", "Optimizer", HS_TYPE_OPTIMIZER},
    {"torch.nn.modules.container", "Sequential", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ModuleList", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ModuleDict", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ParameterList", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ParameterDict", HS_TYPE_INDEXED},
};

static unsigned torch_class_flags(struct hs_python *python, hs_addr type)
{
    const struct hs_py_type *info = hs_py_type_at(python, type);
    for (size_t row = 0; info && row < HS_COUNT(torch_classes); row++)
        if (strcmp(info->name, torch_classes[row].name) == 0 &&
            hs_py_str_equals(python, hs_py_attribute(python, type, "__module__"), torch_classes[row].module))
            return torch_classes[row].flags;
    return 0;
}

static void name_tuple_items(struct hs_python *python, struct hs_py_type *info, hs_addr fields)
{
    for (uint64_t index = 0; index < HS_MIN(hs_py_sequence_length(python, fields), MOST_FIELDS); index++) {
        hs_addr name = hs_py_sequence_item(python, fields, index);
        hs_vec_push(&info->item_labels,
                    hs_python_is_str(python, name) ? hs_edge(HS_EDGE_ATTRIBUTE, name) : 0);
    }
}

void hs_py_add_graph_type(struct hs_python *python, struct hs_py_type *info)
{
    unsigned flags = info->is_written_in_c ? HS_TYPE_BUILTIN : 0;
    hs_addr ancestors = info->is_written_in_c ? 0 : hs_py_get(python, info->address, python->at->type_mro);
    for (uint64_t index = 0; index < HS_MIN(hs_py_sequence_length(python, ancestors), MOST_ANCESTORS);
         index++) {
        hs_addr ancestor = hs_py_sequence_item(python, ancestors, index);
        flags |= torch_class_flags(python, ancestor);
        if (info->body == HS_PY_BODY_TUPLE && !info->item_labels.count)
            name_tuple_items(python, info, hs_py_attribute(python, ancestor, "_fields"));
    }
    info->graph_type = hs_graph_add_type(python->graph, (struct hs_type){.name = info->name,
                                                                         .kind = HS_KIND_OBJECT,
                                                                         .role = info->role,
                                                                         .flags = flags,
                                                                         .address = info->address,
                                                                         .info = info});
}

const char *hs_py_immortal_name(struct hs_python *python, hs_addr object, const struct hs_py_type *info)
{
    const struct hs_py_type *own = info->body == HS_PY_BODY_CLASS ? hs_py_type_at(python, object) : NULL;
    return own ? own->name : "<immortal>";
}

bool hs_python_append_class(struct hs_python *python, hs_addr object, size_t index, struct hs_text *text)
{
    const struct hs_py_type *info = hs_py_type_of(python, object);
    hs_addr ancestors = info ? hs_py_get(python, info->address, python->at->type_mro) : 0;
    info = index < hs_py_sequence_length(python, ancestors)
               ? hs_py_type_at(python, hs_py_sequence_item(python, ancestors, index))
               : NULL;
    if (!info)
        return false;
    /* A type written in C has its module in tp_name. */
    char name[2 * HS_PY_LONGEST_NAME];
    if (info->is_written_in_c &&
        hs_read_string(python->cursor.memory, hs_py_get(python, info->address, python->at->type_name), name,
                       sizeof(name))) {
        hs_text_append_inert(text, name, strlen(name), sizeof(name));
        return true;
    }
    bool has_module = hs_python_append_str(python, hs_py_attribute(python, info->address, "__module__"),
                                           HS_PY_LONGEST_NAME, text);
    hs_text_printf(text, "%s%s", has_module ? "." : "", info->name);
    return true;
}

bool hs_python_int_attribute(struct hs_python *python, hs_addr object, const char *name, int64_t *value)
{
    return hs_py_int_value(python, hs_py_attribute(python, object, name), value);
}

/* No header has its struct, but the descriptor has always been the first field. */
bool hs_python_file_descriptor(struct hs_python *python, hs_addr object, int64_t *descriptor)
{
    int32_t field = -1;
    bool is_read = hs_read(python->cursor.memory, object + python->at->size.object, &field, sizeof(field));
    *descriptor = field;
    return is_read && field >= 0;
}
