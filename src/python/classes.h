/* What a class means to the graph: its entry among the graph's types, and its part as a root. */
#pragma once

#include "python/types.h"

/* Sets `graph_type`, and a named tuple's item labels. Both need other objects than the type to be read. */
void hs_py_add_graph_type(struct hs_python *python, struct hs_py_type *info);
/* The root's name for an object that is never freed. */
const char *hs_py_immortal_name(struct hs_python *python, hs_addr object, const struct hs_py_type *info);
