#include "allocator/pymalloc.h"

#include "allocator/anonymous.h"

enum {
    MOST_HEADER_BYTES = 128,
    LARGEST_POOL = 1 << 20,
    LARGEST_BLOCK = 1024,
};

struct pool_fields {
    uint32_t size;
    uint32_t used_blocks, first_free, size_class, next_offset, last_offset;
};

static bool find_field(const struct hs_shape *header, const char *path, uint32_t *offset)
{
    struct hs_field field;
    if (!hs_shape_field(header, path, &field) || field.offset + sizeof(uint32_t) > header->size)
        return false;
    *offset = field.offset;
    return true;
}

static bool find_fields(const struct hs_layout *python, struct pool_fields *fields)
{
    const struct hs_shape *header = hs_layout_shape(python, "pool_header");
    if (!header || header->size > MOST_HEADER_BYTES)
        return false;
    fields->size = header->size;
    return find_field(header, "ref.count", &fields->used_blocks) &&
           find_field(header, "freeblock", &fields->first_free) &&
           find_field(header, "szidx", &fields->size_class) &&
           find_field(header, "nextoffset", &fields->next_offset) &&
           find_field(header, "maxnextoffset", &fields->last_offset);
}

static uint64_t value_at(const uint8_t *header, uint32_t offset)
{
    uint32_t value = 0;
    memcpy(&value, header + offset, sizeof(value));
    return value;
}

/* The pool's size is a choice of the build, and its header tells it. A free pool keeps its last header. */
static bool read_pool(const struct pool_fields *fields, const uint8_t *header, hs_addr address,
                      struct hs_pool *pool)
{
    uint64_t block = (value_at(header, fields->size_class) + 1) * HS_MALLOC_ALIGNMENT;
    uint64_t size = value_at(header, fields->last_offset) + block;
    if (block > LARGEST_BLOCK || size < HS_GRANULE || size > LARGEST_POOL || (size & (size - 1)) ||
        address % size)
        return false;
    uint64_t first = hs_align_up(fields->size, HS_MALLOC_ALIGNMENT);
    uint64_t next = value_at(header, fields->next_offset);
    uint64_t used = value_at(header, fields->used_blocks) * block;
    if (next <= first || next > size || (next - first) % block || used > next - first)
        return false;
    *pool = (struct hs_pool){.range = {address, address + size},
                             .first_free = hs_word(header, fields->first_free),
                             .first = (uint32_t)first,
                             .end = (uint32_t)next,
                             .step = (uint32_t)block,
                             .used_bytes = (uint32_t)used};
    return true;
}

bool hs_pymalloc_find_pools(struct hs_target *target, const struct hs_layout *python,
                            const struct hs_block_list *blocks, hs_pools *pools)
{
    struct pool_fields fields;
    if (!find_fields(python, &fields))
        return false;
    struct hs_anonymous_pages pages = {.mappings = &target->mappings, .present = &target->copied};
    size_t block = 0;
    for (hs_addr next = 0; hs_anonymous_seek(&pages, next);) {
        block = hs_block_find(blocks, pages.page, block);
        if (block != HS_NO_BLOCK) {
            next = hs_block_range(blocks, block).end;
            continue;
        }
        const uint8_t *header = hs_memory_at(&target->memory, pages.page);
        struct hs_pool pool;
        next = pages.page + HS_GRANULE;
        if (header && read_pool(&fields, header, pages.page, &pool) && hs_vec_push(pools, pool))
            next = pool.range.end;
    }
    return true;
}

bool hs_pool_live_blocks(const struct hs_pool *pool, struct hs_memory *memory, hs_ranges *blocks)
{
    uint8_t is_free[LARGEST_POOL / HS_MALLOC_ALIGNMENT];
    uint64_t count = (pool->end - pool->first) / pool->step;
    uint64_t live = count;
    hs_addr start = pool->range.start + pool->first;
    memset(is_free, 0, count);
    for (hs_addr link = pool->first_free; link && pool->used_bytes; live--) {
        uint64_t index = (link - start) / pool->step;
        if (index >= count || is_free[index] || !hs_read_u64(memory, link, &link))
            return false;
        is_free[index] = true;
    }
    for (uint64_t index = 0; live * pool->step == pool->used_bytes && index < count; index++)
        if (!is_free[index])
            hs_vec_push(blocks,
                        (struct hs_range){start + index * pool->step, start + (index + 1) * pool->step});
    return !pool->used_bytes || live * pool->step == pool->used_bytes;
}
