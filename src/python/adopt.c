/* Finds the objects that no walk reached, among an allocator's live blocks. */
#include "allocator/blocks.h"
#include "python/walk.h"

enum {
    /* Before an object lie the collector's header, and the pointers to its dict and weak references. */
    HEADER_STEP = 2 * HS_PY_WORD,
    LONGEST_HEADER = 2 * HEADER_STEP,
    MOST_ADOPTED_REFERENCES = 1 << 20,
    PREFETCH_DISTANCE = 16,
};

static bool may_be_count(const struct hs_py_fields *at, const uint8_t *header)
{
    uint32_t references = 0;
    if (at->is_free_threaded)
        return hs_py_read_count(at, header, &references) && hs_py_has_plausible_owner(at, header);
    uint64_t count = hs_word(header, at->object_references.offset);
    bool may_be_immortal = count >> 31 == 1 || (count >> 48 && (int32_t)count < 0);
    return count - 1 < MOST_ADOPTED_REFERENCES || may_be_immortal;
}

bool hs_python_may_hold_object(const struct hs_python *python, struct hs_range allocation)
{
    const struct hs_py_fields *at = python->at;
    uint8_t scratch[LONGEST_HEADER + HS_PY_OBJECT_SIZE];
    size_t size = HS_MIN(hs_range_size(allocation), sizeof(scratch));
    const uint8_t *bytes = hs_peek(python->cursor.memory, allocation.start, size, scratch);
    for (size_t header = 0; bytes && header + at->size.object <= size; header += HEADER_STEP) {
        hs_addr type = hs_word(bytes, header + at->object_type.offset);
        if (type % HS_PY_WORD == 0 && type >= HS_MIB && type < HS_ADDRESS_LIMIT &&
            may_be_count(at, bytes + header))
            return true;
    }
    return false;
}

/* The object that `allocation` holds, if it has no node yet; else 0. */
static hs_addr find_new_object(struct hs_python *python, struct hs_range allocation,
                               const struct hs_py_type **info)
{
    struct hs_python probe = hs_py_new_cursor(python);
    for (uint64_t header = 0;
         header <= LONGEST_HEADER && header + python->at->size.object <= hs_range_size(allocation);
         header += HEADER_STEP) {
        uint32_t references = 0;
        hs_addr object = allocation.start + header;
        *info = hs_py_inspect(&probe, object, &references);
        if (!*info || (*info)->header_size != header)
            continue;
        if (hs_graph_find(python->graph, object) != HS_NO_NODE)
            return 0;
        if (hs_py_object_size(&probe, object, *info) <= allocation.end - object &&
            hs_py_is_good_guess(python, object, *info, references))
            return object;
    }
    return 0;
}

bool hs_python_adopt(struct hs_python *python, struct hs_range allocation, bool takes_leaf)
{
    const struct hs_py_type *info = NULL;
    hs_addr object = find_new_object(python, allocation, &info);
    if (object && info->is_leaf && !takes_leaf)
        return true;
    if (object)
        hs_py_node(python, object);
    return false;
}

void hs_python_adopt_containers(struct hs_python *python, const struct hs_block_list *blocks)
{
    if (!python->at->is_free_threaded)
        return;
    bool has_heap = false;
    for (size_t block = 0; block < hs_block_count(blocks); block++) {
        if (block + PREFETCH_DISTANCE < hs_block_count(blocks))
            hs_py_prefetch(python, hs_block_range(blocks, block + PREFETCH_DISTANCE).start);
        if (!hs_block_is_live(blocks, block) || hs_block_allocator(blocks, block)->reader->header_bytes)
            continue;
        const struct hs_py_type *info = NULL;
        hs_addr object = find_new_object(python, hs_block_range(blocks, block), &info);
        has_heap |= info != NULL;
        if (object && (info->flags & python->at->constant.has_gc))
            hs_py_node(python, object);
    }
    if (!has_heap)
        hs_warn(&python->target->warnings,
                "The heaps of free-threaded CPython could not be read. Cycle garbage, and objects that only "
                "native code holds, may be missing from the figures.");
}
