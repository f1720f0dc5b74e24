/* Reads Python values without the graph. Each function checks the type of what it is given. */
#pragma once

#include "python/types.h"

/* No real container is this long, and sizes computed from such a length cannot overflow. */
#define HS_PY_LONGEST (UINT64_C(1) << 36)

/* Stricter tests than hs_py_inspect's, for a pointer that was only guessed. */
bool hs_py_is_plausible(struct hs_python *python, hs_addr object, const struct hs_py_type *info,
                        uint32_t references);

struct hs_py_characters {
    hs_addr data;
    uint64_t length, width;
    bool is_inline, is_ascii;
};

/* `str` is known to be one. */
struct hs_py_characters hs_py_characters(struct hs_python *python, hs_addr str);
/* `text` is ASCII. */
bool hs_py_str_equals(struct hs_python *python, hs_addr str, const char *text);
/* How many digits an int has, negated if it is negative. `integer` is known to be one. */
int64_t hs_py_signed_digits(struct hs_python *python, hs_addr integer);
/* False if it is no int, or does not fit. */
bool hs_py_int_value(struct hs_python *python, hs_addr integer, int64_t *value);

/* Of a tuple or a list; 0 for anything else. */
uint64_t hs_py_sequence_length(struct hs_python *python, hs_addr sequence);
hs_addr hs_py_sequence_item(struct hs_python *python, hs_addr sequence, uint64_t index);
