#include "native/arrow.h"

#include "target/modules.h"
#include "target/proc/maps.h"

enum {
    MOST_BUFFERS = 1 << 10,
    MOST_CHILDREN = 1 << 12,
    MOST_PARENTS = 8,
    CONTROL_BLOCK_BYTES = 16, /* make_shared puts the object after a vtable and two counts */
    /* A fixed-size binary's or list's width is its first field after DataType's own. */
    TYPE_WIDTH_OFFSET = 72,
    BYTE_BITS = 8,
    VISITS_PER_BLOCK = 4,
};

struct shared_pointer {
    hs_addr object, control;
};

struct vector {
    hs_addr begin, end, capacity;
};

/* arrow/array/data.h */
struct array_data {
    struct shared_pointer type;
    uint64_t length, null_count, offset;
    struct vector buffers, children;
};

/* arrow/buffer.h */
struct buffer {
    hs_addr vtable;
    uint64_t flags;
    hs_addr data;
    uint64_t size, capacity;
};

/* What an element takes in an array's second buffer: its value, or the offset at which its value starts. */
static const struct {
    unsigned bits;
    const char *types;
} WIDTHS[] = {
    {1, " BooleanType "},
    {8, " Int8Type UInt8Type "},
    {16, " Int16Type UInt16Type HalfFloatType "},
    {32, " Int32Type UInt32Type FloatType Date32Type Time32Type StringType BinaryType ListType MapType "},
    {64, " Int64Type UInt64Type DoubleType Date64Type Time64Type TimestampType DurationType LargeStringType "
         "LargeBinaryType LargeListType "},
    {128, " Decimal128Type StringViewType BinaryViewType "},
};

struct visit {
    hs_addr array;
    double share; /* of its elements that its parent uses */
};

struct reader {
    struct hs_cpp_types *types;
    struct hs_memory *memory;
    const struct hs_native_blocks *blocks;
    const hs_node *node_of;
    struct hs_map children; /* the arrays that are part of another */
    struct hs_map seen;     /* from a buffer's address to its index in `buffers`, plus one */
    HS_VEC(struct hs_sliced_buffer) buffers;
    HS_VEC(struct visit) pending;
};

static uint64_t count_of(struct vector vector, uint64_t most)
{
    uint64_t count = (vector.end - vector.begin) / sizeof(struct shared_pointer);
    return vector.begin <= vector.end && vector.end <= vector.capacity && count <= most ? count : 0;
}

static hs_addr item_of(struct reader *reader, struct vector vector, uint64_t index)
{
    hs_addr item = 0;
    return hs_read_u64(reader->memory, vector.begin + index * sizeof(struct shared_pointer), &item) ? item
                                                                                                    : 0;
}

static bool read_buffer(struct reader *reader, hs_addr address, struct buffer *buffer)
{
    const char *name = hs_cpp_type_name_at(reader->types, address);
    return hs_starts_with(name, "arrow::") && hs_ends_with(name, "Buffer") &&
           hs_read(reader->memory, address, buffer, sizeof(*buffer)) && buffer->size <= buffer->capacity &&
           buffer->capacity < HS_ADDRESS_LIMIT;
}

/* The buffer that this one is a part of. Its pointer follows the capacity, from Arrow 13 after a device type.
 */
static hs_addr parent_of(struct reader *reader, hs_addr address, struct buffer *buffer)
{
    hs_addr words[2];
    if (!hs_read(reader->memory, address + sizeof(*buffer), words, sizeof(words)))
        return 0;
    for (size_t index = 0; index < HS_COUNT(words); index++) {
        struct buffer parent;
        if (read_buffer(reader, words[index], &parent) && parent.data <= buffer->data &&
            buffer->data + buffer->size <= parent.data + parent.size) {
            *buffer = parent;
            return words[index];
        }
    }
    return 0;
}

static void view_buffer(struct reader *reader, hs_addr address, double share)
{
    struct buffer buffer;
    if (!read_buffer(reader, address, &buffer))
        return;
    uint64_t viewed = (uint64_t)((double)buffer.size * share);
    hs_addr parent = 0;
    for (int depth = 0; depth < MOST_PARENTS && (parent = parent_of(reader, address, &buffer)); depth++)
        address = parent;
    /* A mapped file's pages are no one's to free. */
    const struct hs_mapping *mapping = hs_target_mapping_at(reader->types->target, buffer.data);
    uint32_t block = hs_native_blocks_find(reader->blocks, address);
    uint64_t *index = mapping && hs_mapping_is_anonymous(mapping) && block != HS_NO_NATIVE
                          ? hs_map_insert(&reader->seen, address)
                          : NULL;
    if (index && !*index &&
        hs_vec_push(&reader->buffers, (struct hs_sliced_buffer){reader->node_of[block], buffer.size, 0}))
        *index = reader->buffers.count;
    if (index && *index)
        reader->buffers.items[*index - 1].viewed_bytes += viewed;
}

static uint64_t fixed_width(struct reader *reader, hs_addr type)
{
    uint32_t width = 0;
    return hs_read_u32(reader->memory, type + TYPE_WIDTH_OFFSET, &width) ? width : 0;
}

static uint64_t element_bits(struct reader *reader, hs_addr type, const char *name)
{
    size_t length = strlen(name);
    for (size_t row = 0; length && row < HS_COUNT(WIDTHS); row++)
        for (const char *found = WIDTHS[row].types; (found = strstr(found + 1, name));)
            if (found[-1] == ' ' && found[length] == ' ')
                return WIDTHS[row].bits;
    return strcmp(name, "FixedSizeBinaryType") == 0 ? fixed_width(reader, type) * BYTE_BITS : 0;
}

/* How many elements the array's buffers have room for, or 0 if that cannot be told. */
static uint64_t capacity_of(struct reader *reader, const struct array_data *array)
{
    const char *name = hs_cpp_type_name_at(reader->types, array->type.object);
    name += hs_starts_with(name, "arrow::") ? strlen("arrow::") : 0;
    uint64_t bits = element_bits(reader, array->type.object, name);
    struct buffer values;
    if (bits && count_of(array->buffers, MOST_BUFFERS) > 1 &&
        read_buffer(reader, item_of(reader, array->buffers, 1), &values))
        return values.size * BYTE_BITS / bits;
    uint64_t width = strcmp(name, "FixedSizeListType") == 0 ? fixed_width(reader, array->type.object)
                                                            : strcmp(name, "StructType") == 0;
    struct array_data child;
    bool has_child = width && count_of(array->children, MOST_CHILDREN) &&
                     hs_read(reader->memory, item_of(reader, array->children, 0), &child, sizeof(child));
    return has_child && child.length % width == 0 ? child.length / width : 0;
}

static void view_array(struct reader *reader, struct visit visit)
{
    struct array_data array;
    if (!hs_read(reader->memory, visit.array, &array, sizeof(array)))
        return;
    uint64_t capacity = capacity_of(reader, &array);
    if (capacity && array.length <= capacity && array.offset <= capacity - array.length)
        visit.share *= (double)array.length / (double)capacity;
    for (uint64_t index = 0; index < count_of(array.buffers, MOST_BUFFERS); index++)
        view_buffer(reader, item_of(reader, array.buffers, index), visit.share);
    for (uint64_t index = 0; index < count_of(array.children, MOST_CHILDREN); index++)
        hs_vec_push(&reader->pending, (struct visit){item_of(reader, array.children, index), visit.share});
}

static void list_array(struct reader *reader, hs_addr address)
{
    struct array_data array;
    if (!hs_read(reader->memory, address, &array, sizeof(array)) ||
        !hs_starts_with(hs_cpp_type_name_at(reader->types, array.type.object), "arrow::"))
        return;
    hs_vec_push(&reader->pending, (struct visit){address, 1});
    for (uint64_t index = 0; index < count_of(array.children, MOST_CHILDREN); index++)
        hs_map_set(&reader->children, item_of(reader, array.children, index) % HS_ADDRESS_LIMIT, true);
}

/* The arrays that are no part of another. */
static void list_outer_arrays(struct reader *reader)
{
    for (size_t block = 0; block < reader->blocks->list.count; block++) {
        const struct hs_native_block *found = &reader->blocks->list.items[block];
        uint32_t type = reader->types->of_block[block];
        if (type != HS_NO_CPP_TYPE && reader->types->list.items[type].is_control_block &&
            strcmp(reader->types->list.items[type].name, "arrow::ArrayData") == 0)
            list_array(reader, found->start + CONTROL_BLOCK_BYTES);
    }
    size_t kept = 0;
    hs_vec_each (visit, &reader->pending)
        if (!hs_map_find(&reader->children, visit->array))
            reader->pending.items[kept++] = *visit;
    reader->pending.count = kept;
}

void hs_arrow_find_slices(const struct hs_native_blocks *blocks, const hs_node *node_of,
                          struct hs_cpp_types *types, struct hs_native *native)
{
    if (!hs_module_named(types->target, "libarrow"))
        return;
    struct reader reader = {
        .types = types, .memory = &types->target->memory, .blocks = blocks, .node_of = node_of};
    list_outer_arrays(&reader);
    /* Corrupt children can form a loop. */
    uint64_t visits_left = blocks->list.count * VISITS_PER_BLOCK;
    for (; reader.pending.count && visits_left; visits_left--)
        view_array(&reader, hs_vec_pop(&reader.pending));
    hs_vec_each (buffer, &reader.buffers)
        if (visits_left && buffer->owner != HS_NO_NODE && buffer->viewed_bytes < buffer->bytes / 2)
            hs_vec_push(&native->sliced_buffers, *buffer);
    hs_map_deinit(&reader.children);
    hs_map_deinit(&reader.seen);
    hs_vec_deinit(&reader.buffers);
    hs_vec_deinit(&reader.pending);
}

void hs_arrow_trim_buffers(struct hs_native_blocks *blocks, struct hs_cpp_types *types)
{
    if (!hs_module_named(types->target, "libarrow"))
        return;
    for (size_t block = 0; block < blocks->list.count; block++) {
        const struct hs_cpp_type *type =
            types->of_block[block] == HS_NO_CPP_TYPE ? NULL : &types->list.items[types->of_block[block]];
        struct buffer buffer;
        if (!type || strcmp(type->name, "arrow::PoolBuffer") != 0 ||
            !hs_read(&types->target->memory,
                     blocks->list.items[block].start + (type->is_control_block ? CONTROL_BLOCK_BYTES : 0),
                     &buffer, sizeof(buffer)))
            continue;
        uint32_t index = hs_native_blocks_find(blocks, buffer.data);
        struct hs_native_block *data = index == HS_NO_NATIVE ? NULL : &blocks->list.items[index];
        if (data && data->start == buffer.data && buffer.capacity && buffer.size <= buffer.capacity &&
            buffer.capacity < data->size)
            data->size = buffer.capacity;
    }
}
