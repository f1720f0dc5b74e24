/* Links a run of references. A long one is shared out among the cores, and its records are folded. */
#pragma once

#include "python/types.h"

/* As hs_python_link, for the word at `address` and those after it: [first_index], and so on. */
void hs_py_link_items(struct hs_python *python, hs_node from, hs_addr address, uint64_t count,
                      uint64_t first_index);
