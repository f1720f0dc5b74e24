/* The code for what a known type holds beyond its members. known.c says which type gets which. */
#pragma once

#include "python/types.h"

/* sequences.c */
hs_py_visitor hs_py_visit_tuple, hs_py_visit_list, hs_py_visit_set, hs_py_visit_deque, hs_py_visit_queue,
    hs_py_visit_bytearray, hs_py_visit_array;
/* mappings.c */
hs_py_visitor hs_py_visit_dict, hs_py_visit_ordered_dict, hs_py_visit_trie_node, hs_py_visit_thread_local;
/* definitions.c */
hs_py_visitor hs_py_visit_module, hs_py_visit_class, hs_py_visit_code, hs_py_visit_function,
    hs_py_visit_pybind11;
/* frames.c */
hs_py_visitor hs_py_visit_frame_object, hs_py_visit_generator;
/* instances.c and frames.c: the graph calls these two. */
hs_node_visitor hs_py_visit_object, hs_py_visit_running_frame;
