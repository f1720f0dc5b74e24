/* The code for what a known type holds beyond its members. known.c says which type gets which. */
#pragma once

#include "python/plan.h"

/* sequences.c */
hs_py_expander hs_py_expand_tuple, hs_py_expand_list, hs_py_expand_set, hs_py_expand_deque,
    hs_py_expand_queue, hs_py_expand_bytearray, hs_py_expand_array;
/* mappings.c */
hs_py_expander hs_py_expand_dict, hs_py_expand_ordered_dict, hs_py_expand_trie_node,
    hs_py_expand_thread_local;
/* definitions.c */
hs_py_expander hs_py_expand_module, hs_py_expand_class, hs_py_expand_function, hs_py_expand_pybind11;
/* frames.c */
hs_py_expander hs_py_expand_frame_object, hs_py_expand_generator;
hs_expander hs_py_expand_running_frame;

/* Lets a function link its cells by name, in place of its closure's tuple. Call it before either is expanded.
 */
void hs_py_claim_closure(struct hs_python *python, hs_addr function);
