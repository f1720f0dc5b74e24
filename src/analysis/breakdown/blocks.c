/* Assigns the allocators' blocks to parts: those of known objects, the free ones, and the rest by C++ type.
 */
#include "analysis/breakdown/parts.h"
#include "base/ranges.h"
#include "target/modules.h"
#include "target/rtti.h"

/* A type with less than this is counted with the rest of its library's. */
#define NOTABLE_TYPE_BYTES ((int64_t)(256 * HS_KIB))
#define SMALL_BLOCK HS_KIB
#define LARGE_BLOCK (128 * HS_KIB)
enum {
    LONGEST_NAME = 80,
    PREFETCH_DISTANCE = 16,
};

enum plain_group {
    SMALL_BLOCKS,
    MEDIUM_BLOCKS,
    LARGE_BLOCKS,
    METADATA,
    PLAIN_GROUP_COUNT
};

struct cpp_type {
    hs_addr type_info;
    const struct hs_module *module;
    struct hs_subtotal tally;
};

struct sorter {
    struct hs_breakdown *breakdown;
    struct hs_subtotal plain[PLAIN_GROUP_COUNT];
    HS_VEC(struct cpp_type) types;
    const struct hs_scan_filter *vtables;
    struct hs_map type_by_word; /* an index plus one, or 0 for a word that is no vtable */
};

static struct hs_subtotal *tally_of_type(struct sorter *sorter, hs_addr data)
{
    struct hs_target *target = sorter->breakdown->target;
    hs_addr word = 0;
    if (!hs_read_u64(&target->memory, data, &word) || !sorter->vtables ||
        !hs_scan_filter_admits(sorter->vtables, word))
        return NULL;
    uint64_t *known = hs_map_find(&sorter->type_by_word, word);
    const struct hs_module *module = known ? NULL : hs_rtti_home(target, word);
    if (module) {
        known = hs_map_insert(&sorter->type_by_word, word);
        hs_addr type_info = known ? hs_rtti_type(target, word) : 0;
        if (type_info &&
            hs_vec_push(&sorter->types, (struct cpp_type){.type_info = type_info, .module = module}))
            *known = sorter->types.count;
    }
    return known && *known ? &sorter->types.items[*known - 1].tally : NULL;
}

static struct hs_subtotal *tally_of_other(struct sorter *sorter, size_t block, struct hs_range range)
{
    const struct hs_block_list *blocks = sorter->breakdown->blocks;
    if (hs_block_state(blocks, block) == HS_BLOCK_METADATA)
        return &sorter->plain[METADATA];
    uint64_t size = hs_range_size(range);
    if (size >= LARGE_BLOCK)
        return &sorter->plain[LARGE_BLOCKS];
    struct hs_subtotal *tally = tally_of_type(sorter, hs_block_data(blocks, block).start);
    return tally ? tally : &sorter->plain[size < SMALL_BLOCK ? SMALL_BLOCKS : MEDIUM_BLOCKS];
}

/* Only forward primitives count: backward ones mirror them, and any job has many reorders. */
static bool is_onednn_kernel(const char *name)
{
    return hs_starts_with(name, "std::_Sp_counted_ptr_inplace<dnnl::impl::cpu::") &&
           (strstr(name, "_fwd_t") || strstr(name, "matmul_t") || strstr(name, "ref_rnn"));
}

static void describe_type(struct hs_breakdown *breakdown, struct cpp_type *type)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    bool is_named = hs_rtti_append_name(breakdown->target, type->type_info, &name);
    if (is_onednn_kernel(hs_text_string(&name)))
        breakdown->most_kernels_of_one_operation =
            HS_MAX(breakdown->most_kernels_of_one_operation, type->tally.count);
    if (!is_named || type->tally.bytes < NOTABLE_TYPE_BYTES) {
        bool is_onednn = strstr(hs_text_string(&name), "dnnl");
        hs_text_truncate(&name, 0);
        hs_text_append(&name, is_onednn ? "oneDNN's kernels and caches" : "other C++ objects");
    }
    const char *library = hs_base_name(type->module->path);
    hs_text_append(&name, " in ");
    hs_text_append_inert(&name, library, strlen(library), LONGEST_NAME);
    type->tally.name = hs_text_string(&name);
    hs_breakdown_describe(breakdown, HS_PART_MALLOC_OTHER, type->tally);
}

/* Neighbouring blocks of one part are taken together. Gives the last of them. */
static size_t take_owned_run(struct hs_breakdown *breakdown, size_t first)
{
    size_t last = first;
    while (breakdown->block_owners[last + 1] &&
           breakdown->block_parts[last + 1] == breakdown->block_parts[first])
        last++;
    hs_breakdown_take(breakdown, breakdown->block_parts[first],
                      (struct hs_range){hs_block_range(breakdown->blocks, first).start,
                                        hs_block_range(breakdown->blocks, last).end});
    return last;
}

/* `bundled` is NULL for malloc itself. */
static void describe_free(struct hs_breakdown *breakdown, const struct hs_allocator *bundled,
                          struct hs_subtotal *by_state)
{
    static const char *const PLACES[HS_BLOCK_STATE_COUNT] = {
        [HS_BLOCK_FREE] = "between live blocks",          [HS_BLOCK_FREE_FAST] = "in fastbins",
        [HS_BLOCK_FREE_CACHED] = "in thread caches",      [HS_BLOCK_FREE_TOP] = "at the top of heaps",
        [HS_BLOCK_FREE_IN_SLAB] = "in partly used slabs", [HS_BLOCK_FREE_PAGES] = "in unused pages",
    };
    for (size_t state = HS_BLOCK_FREE; state < HS_BLOCK_STATE_COUNT; state++) {
        HS_AUTO_TEXT struct hs_text name = {0};
        hs_text_append(&name, PLACES[state]);
        if (bundled)
            hs_text_printf(&name, " of %s", bundled->name);
        if (bundled && bundled->library) {
            const char *library = hs_base_name(bundled->library);
            hs_text_append(&name, " in ");
            hs_text_append_inert(&name, library, strlen(library), LONGEST_NAME);
        }
        by_state[state].name = hs_text_string(&name);
        hs_breakdown_describe(breakdown, HS_PART_MALLOC_FREE, by_state[state]);
    }
}

void hs_breakdown_add_blocks(struct hs_breakdown *breakdown)
{
    const struct hs_block_list *blocks = breakdown->blocks;
    HS_AUTO_FREE struct hs_scan_filter *vtables = hs_rtti_filter(breakdown->target);
    struct sorter sorter = {
        .breakdown = breakdown,
        .vtables = vtables,
        .plain = {[SMALL_BLOCKS] = {.name = "untyped blocks under 1 KiB"},
                  [MEDIUM_BLOCKS] = {.name = "untyped blocks under 128 KiB"},
                  [LARGE_BLOCKS] = {.name = "blocks of 128 KiB and more"},
                  [METADATA] = {.name = "malloc's own headers"}},
    };
    struct hs_subtotal spare[HS_MOST_ALLOCATORS][HS_BLOCK_STATE_COUNT] = {0};
    for (size_t block = 0; block < hs_block_count(blocks); block++) {
        enum hs_block_state state = hs_block_state(blocks, block);
        if (breakdown->block_owners[block]) {
            block = take_owned_run(breakdown, block);
        } else if (state != HS_BLOCK_GAP) {
            if (block + PREFETCH_DISTANCE < hs_block_count(blocks))
                __builtin_prefetch(hs_memory_loaded(&breakdown->target->memory,
                                                    hs_block_range(blocks, block + PREFETCH_DISTANCE).start +
                                                        HS_MALLOC_ALIGNMENT));
            struct hs_range range = hs_block_range(blocks, block);
            bool is_free = hs_block_is_free(blocks, block);
            struct hs_subtotal *tally =
                is_free ? &spare[hs_block_allocator(blocks, block) - blocks->allocators.items][state]
                        : tally_of_other(&sorter, block, range);
            tally->count++;
            tally->bytes +=
                hs_breakdown_take(breakdown, is_free ? HS_PART_MALLOC_FREE : HS_PART_MALLOC_OTHER, range);
        }
    }
    for (size_t index = 0; index < blocks->allocators.count; index++)
        describe_free(breakdown, index ? &blocks->allocators.items[index] : NULL, spare[index]);
    for (size_t group = 0; group < PLAIN_GROUP_COUNT; group++)
        hs_breakdown_describe(breakdown, HS_PART_MALLOC_OTHER, sorter.plain[group]);
    hs_vec_each (type, &sorter.types)
        describe_type(breakdown, type);
    hs_vec_deinit(&sorter.types);
    hs_map_deinit(&sorter.type_by_word);
}
