/* Reads code objects: their variables, and the lines that their instructions come from. */
#pragma once

#include "python/types.h"

/* Locals, then cells, then free variables: the order of a frame's slots. */
uint64_t hs_py_variable_count(struct hs_python *python, hs_addr code);
hs_addr hs_py_variable_name(struct hs_python *python, hs_addr code, uint64_t index);
/* Appends its qualified name, without the functions that it is nested in. */
void hs_py_append_code_name(struct hs_python *python, hs_addr code, struct hs_text *text);

/* Where its instructions lie. */
struct hs_range hs_py_instructions(struct hs_python *python, hs_addr code);
/* The copy of them that a thread of the free-threaded build runs. It starts at 0 if there is none. */
struct hs_range hs_py_instructions_copy(struct hs_python *python, hs_addr code, uint64_t index);
/* The line of the instruction that is `offset` bytes into them, or 0. */
int hs_py_line_at(struct hs_python *python, hs_addr code, uint64_t offset);
