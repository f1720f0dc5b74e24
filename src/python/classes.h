/* What a class means to the graph: its entry among the graph's types, and its part as a root. */
#pragma once

#include "python/plan.h"

/* Sets the plan's `graph_type`, and finishes the parts of it that need other objects to be read. */
void hs_py_add_graph_type(struct hs_python *python, struct hs_py_plan *plan);
/* The root's name for an object that is never freed. */
const char *hs_py_immortal_name(struct hs_python *python, hs_addr object, const struct hs_py_plan *plan);
/* A type that is compiled in: it has no allocation, and fewer fields than a class. */
void hs_py_expand_static_class(struct hs_python *python, const struct hs_py_object *object);
