/*
 * Reads dicts and instance attributes without the graph. Both are a table of keys, which may be shared
 * between the instances of a class; then the values lie apart from it.
 */
#pragma once

#include "python/types.h"

struct hs_py_table {
    hs_addr keys;
    uint64_t keys_size;
    hs_addr entries;
    uint64_t count, capacity; /* of entries; those that were deleted still count */
    uint64_t entry_size, key_offset, value_offset;
    hs_addr values;               /* the first one, or 0 if they are in the entries */
    struct hs_range values_block; /* where they lie, with their own header */
    bool values_are_inline;       /* within an instance's allocation */
};

struct hs_py_entry {
    hs_addr key, value; /* `value` is 0 in a deleted entry */
};

/* `values` may be 0. False if the table cannot be real. */
bool hs_py_table_read(struct hs_python *python, hs_addr keys, hs_addr values, struct hs_py_table *table);
/* False also if `dict` is not a dict. */
bool hs_py_dict_table(struct hs_python *python, hs_addr dict, struct hs_py_table *table);

static inline struct hs_py_entry hs_py_table_entry(struct hs_python *python, const struct hs_py_table *table,
                                                   uint64_t index)
{
    hs_addr entry = table->entries + index * table->entry_size;
    hs_addr value = table->values ? hs_py_item_address(table->values, index) : entry + table->value_offset;
    return (struct hs_py_entry){hs_py_word(python, entry + table->key_offset), hs_py_word(python, value)};
}

/* Where an instance keeps its attributes. It can have either, both or neither. */
struct hs_py_attributes {
    hs_addr dict;
    hs_addr values; /* for its class's shared keys, unless `dict` has taken them over */
};

struct hs_py_attributes hs_py_attributes(struct hs_python *python, hs_addr object,
                                         const struct hs_py_type *info);
/* The table of an instance's `values`. */
bool hs_py_attribute_table(struct hs_python *python, const struct hs_py_type *info, hs_addr values,
                           struct hs_py_table *table);

/* These search from end to end, and give 0 for what is missing. `name` is ASCII. */
hs_addr hs_py_dict_get(struct hs_python *python, hs_addr dict, const char *name);
/* An attribute of the instance, class or module itself, not an inherited one. */
hs_addr hs_py_attribute(struct hs_python *python, hs_addr object, const char *name);
