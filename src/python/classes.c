#include "python/classes.h"

#include "python/dict.h"
#include "python/values.h"
#include "python/walk.h"

enum {
    MOST_ANCESTORS = 256,
    MOST_FIELDS = 4096,
};

static const struct {
    const char *module, *name;
    unsigned flags;
} landmarks[] = {
    {"torch.nn.modules.module", "Module", HS_TYPE_MODEL},
    {"torch.optim.optimizer", "Optimizer", HS_TYPE_OPTIMIZER},
    {"torch.nn.modules.container", "Sequential", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ModuleList", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ModuleDict", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ParameterList", HS_TYPE_INDEXED},
    {"torch.nn.modules.container", "ParameterDict", HS_TYPE_INDEXED},
};

static unsigned landmark_flags(struct hs_python *python, hs_addr type)
{
    const struct hs_py_plan *plan = hs_py_plan(python, type);
    for (size_t row = 0; plan && row < HS_COUNT(landmarks); row++)
        if (strcmp(plan->name, landmarks[row].name) == 0 &&
            hs_py_str_equals(python, hs_py_attribute(python, type, "__module__"), landmarks[row].module))
            return landmarks[row].flags;
    return 0;
}

static void name_tuple_items(struct hs_python *python, struct hs_py_plan *plan, hs_addr fields)
{
    for (uint64_t index = 0; index < HS_MIN(hs_py_sequence_length(python, fields), MOST_FIELDS); index++) {
        hs_addr name = hs_py_sequence_item(python, fields, index);
        hs_vec_push(&plan->item_labels,
                    hs_python_is_str(python, name) ? hs_edge(HS_EDGE_ATTRIBUTE, name) : 0);
    }
}

void hs_py_add_graph_type(struct hs_python *python, struct hs_py_plan *plan)
{
    bool had_missed = python->has_missed;
    unsigned flags = plan->is_written_in_c ? HS_TYPE_BUILTIN : 0;
    hs_addr ancestors = plan->is_written_in_c ? 0 : hs_py_get(python, plan->type, python->at.type_mro);
    for (uint64_t index = 0; index < HS_MIN(hs_py_sequence_length(python, ancestors), MOST_ANCESTORS);
         index++) {
        hs_addr ancestor = hs_py_sequence_item(python, ancestors, index);
        flags |= landmark_flags(python, ancestor);
        if (plan->body == HS_PY_BODY_TUPLE && !plan->item_labels.count)
            name_tuple_items(python, plan, hs_py_attribute(python, ancestor, "_fields"));
    }
    plan->graph_type = hs_graph_add_type(
        python->graph,
        (struct hs_type){
            .name = plan->name, .kind = HS_KIND_OBJECT, .role = plan->role, .flags = flags, .plan = plan});
    python->has_missed = had_missed;
}

const char *hs_py_immortal_name(struct hs_python *python, hs_addr object, const struct hs_py_plan *plan)
{
    const struct hs_py_plan *own = plan->body == HS_PY_BODY_CLASS ? hs_py_plan(python, object) : NULL;
    return own ? own->name : "<immortal>";
}

void hs_py_expand_static_class(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_shape *shape = hs_layout_shape(python->layout, "PyTypeObject");
    hs_python_link(python, object->node, hs_py_get(python, object->address, python->at.type_dict),
                   hs_edge(HS_EDGE_ATTRIBUTES, 0));
    hs_vec_each (member, &object->plan->members)
        if (member->offset < shape->size)
            hs_python_link(python, object->node, hs_py_word(python, object->address + member->offset),
                           member->label | HS_EDGE_GUESSED);
}
