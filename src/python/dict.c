#include "python/dict.h"

#include "python/values.h"

enum {
    LARGEST_LOG2_INDEX_BYTES = 40,
    MOST_SEARCHED = 1 << 20,
};

static uint64_t index_bytes(struct hs_python *python, hs_addr keys)
{
    const struct hs_py_fields *at = python->at;
    if (at->keys_log2_index_bytes.is_present) {
        uint64_t log2 = (uint64_t)hs_py_number(python, keys, at->keys_log2_index_bytes);
        return log2 <= LARGEST_LOG2_INDEX_BYTES ? UINT64_C(1) << log2 : 0;
    }
    uint64_t slots = hs_py_get(python, keys, at->keys_size);
    if (slots > HS_PY_LONGEST || slots & (slots - 1))
        return 0;
    if (slots <= UINT8_MAX)
        return slots;
    if (slots <= UINT16_MAX)
        return slots * sizeof(uint16_t);
    return slots * (slots <= UINT32_MAX ? sizeof(uint32_t) : sizeof(uint64_t));
}

/* An index is as wide as the table's size needs, and two thirds of the slots get an entry. */
static uint64_t entry_capacity(uint64_t bytes)
{
    uint64_t slots = bytes / sizeof(uint64_t);
    if (bytes <= UINT8_MAX)
        slots = bytes;
    else if (bytes / sizeof(uint16_t) <= UINT16_MAX)
        slots = bytes / sizeof(uint16_t);
    else if (bytes / sizeof(uint32_t) <= UINT32_MAX)
        slots = bytes / sizeof(uint32_t);
    return slots * 2 / 3;
}

static void place_values(struct hs_python *python, hs_addr values, struct hs_py_table *table)
{
    const struct hs_py_fields *at = python->at;
    table->values = values + at->values_items.offset;
    if (at->values_capacity.is_present) {
        /* A byte for each value follows them, to keep their order. */
        uint64_t capacity = (uint64_t)hs_py_number(python, values, at->values_capacity);
        table->count = HS_MIN(table->count, capacity);
        table->values_are_inline = hs_py_number(python, values, at->values_are_embedded);
        table->values_block = (struct hs_range){values, hs_py_item_address(table->values, capacity) +
                                                            hs_align_up(capacity, HS_PY_WORD)};
    } else if (at->values_items.is_present) {
        /* Here the order bytes precede the values, and the last byte gives their number. */
        uint64_t prefix = (uint64_t)hs_py_number(python, values - 1, hs_accessor_at(0, 1));
        uint64_t usable = HS_MIN(hs_py_get(python, table->keys, at->keys_usable), table->capacity);
        table->values_block =
            (struct hs_range){values - prefix, hs_py_item_address(values, table->count + usable)};
    } else {
        table->values_block = (struct hs_range){values, hs_py_item_address(values, table->capacity)};
    }
}

bool hs_py_table_read(struct hs_python *python, hs_addr keys, hs_addr values, struct hs_py_table *table)
{
    const struct hs_py_fields *at = python->at;
    uint64_t indices = index_bytes(python, keys);
    bool has_hashes = !at->keys_kind.is_present ||
                      (uint64_t)hs_py_number(python, keys, at->keys_kind) == at->constant.keys_general;
    *table = (struct hs_py_table){
        .keys = keys,
        .entries = keys + at->keys_indices.offset + indices,
        .count = hs_py_get(python, keys, at->keys_entries),
        .capacity = entry_capacity(indices),
        .entry_size = has_hashes ? at->size.entry : at->size.str_entry,
        .key_offset = has_hashes ? at->entry_key.offset : at->str_entry_key.offset,
        .value_offset = has_hashes ? at->entry_value.offset : at->str_entry_value.offset,
    };
    table->keys_size = table->entries - keys + table->capacity * table->entry_size;
    if (!indices || table->count > table->capacity)
        return false;
    if (values)
        place_values(python, values, table);
    return true;
}

bool hs_py_dict_table(struct hs_python *python, hs_addr dict, struct hs_py_table *table)
{
    return hs_py_is(python, dict, HS_PY_BODY_DICT) &&
           hs_py_table_read(python, hs_py_get(python, dict, python->at->dict_keys),
                            hs_py_get(python, dict, python->at->dict_values), table);
}

static hs_addr word_before(struct hs_python *python, hs_addr object, uint64_t distance)
{
    return distance ? hs_py_word(python, object - distance) : 0;
}

static struct hs_py_attributes managed_attributes(struct hs_python *python, hs_addr object,
                                                  const struct hs_py_type *info)
{
    const struct hs_py_fields *at = python->at;
    struct hs_py_attributes attributes = {.dict = word_before(python, object, at->constant.dict_distance),
                                          .values =
                                              word_before(python, object, at->constant.values_distance)};
    hs_addr either = word_before(python, object, at->constant.dict_or_values_distance);
    if (either & 1)
        attributes.values = either + 1;
    else if (either)
        attributes.dict = either;
    if (info->flags & at->constant.has_inline_values) {
        hs_addr inline_values = object + info->basic_size;
        bool is_taken =
            attributes.dict && hs_py_get(python, attributes.dict, at->dict_values) == inline_values;
        if (!is_taken && hs_py_number(python, inline_values, at->values_are_valid))
            attributes.values = inline_values;
    }
    return attributes;
}

struct hs_py_attributes hs_py_attributes(struct hs_python *python, hs_addr object,
                                         const struct hs_py_type *info)
{
    if (info->flags & python->at->constant.has_managed_dict)
        return managed_attributes(python, object, info);
    uint64_t offset = (uint64_t)info->dict_offset;
    if (info->dict_offset < 0) {
        /* It counts back from the end of the items. */
        uint64_t length = info->body == HS_PY_BODY_INT ? (uint64_t)llabs(hs_py_signed_digits(python, object))
                                                       : hs_py_get(python, object, python->at->object_length);
        offset += hs_align_up(info->basic_size + length * info->item_size, HS_PY_WORD);
    }
    return (struct hs_py_attributes){.dict = offset ? hs_py_word(python, object + offset) : 0};
}

bool hs_py_attribute_table(struct hs_python *python, const struct hs_py_type *info, hs_addr values,
                           struct hs_py_table *table)
{
    return values &&
           hs_py_table_read(python, hs_py_get(python, info->address, python->at->class_keys), values, table);
}

static hs_addr search(struct hs_python *python, const struct hs_py_table *table, const char *name)
{
    for (uint64_t index = 0; index < HS_MIN(table->count, MOST_SEARCHED); index++) {
        struct hs_py_entry entry = hs_py_table_entry(python, table, index);
        if (entry.value && hs_py_str_equals(python, entry.key, name))
            return entry.value;
    }
    return 0;
}

hs_addr hs_py_dict_get(struct hs_python *python, hs_addr dict, const char *name)
{
    struct hs_py_table table;
    return hs_py_dict_table(python, dict, &table) ? search(python, &table, name) : 0;
}

hs_addr hs_py_attribute(struct hs_python *python, hs_addr object, const char *name)
{
    const struct hs_py_type *info = hs_py_type_of(python, object);
    if (!info)
        return 0;
    struct hs_py_attributes attributes = hs_py_attributes(python, object, info);
    struct hs_py_table table;
    return hs_py_attribute_table(python, info, attributes.values, &table)
               ? search(python, &table, name)
               : hs_py_dict_get(python, attributes.dict, name);
}
