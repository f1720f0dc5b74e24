/* Finds out which allocators a target has.  */
#include "allocator/glibc/glibc.h"
#include "allocator/spans/tcmalloc.h"
#include "target/modules.h"

static const struct {
    const char *symbol, *name;
} REPLACEMENTS[] = {
    {"mallctl", "jemalloc"},
    {"tc_malloc", "tcmalloc"},
    {"mi_malloc", "mimalloc"},
    {"__TBB_malloc_proxy", "tbbmalloc"},
};

static struct hs_allocator find_replacement(struct hs_target *target)
{
    hs_vec_each (module, &target->modules) {
        if (!hs_module_symbol(target, module, "malloc"))
            continue;
        for (size_t index = 0; index < HS_COUNT(REPLACEMENTS); index++)
            if (hs_module_symbol(target, module, REPLACEMENTS[index].symbol)) {
                const char *name = REPLACEMENTS[index].name;
                bool is_tcmalloc = strcmp(name, hs_tcmalloc_reader.name) == 0;
                return (struct hs_allocator){.name = name,
                                             .library = module->path,
                                             .tables = is_tcmalloc ? hs_tcmalloc_find_tables(target, module)
                                                                   : NULL};
            }
    }
    return (struct hs_allocator){.name = hs_module_named(target, "ld-musl") ? "musl" : NULL};
}

static struct hs_allocator detect_malloc(struct hs_target *target)
{
    bool is_in_use = false;
    struct hs_allocator glibc = hs_glibc_detect(target, &is_in_use);
    /* A replacement that was loaded late, as some extension's dependency, replaces nothing. */
    struct hs_allocator replacement = is_in_use ? glibc : find_replacement(target);
    return replacement.name ? replacement : glibc;
}

const struct hs_allocators *hs_allocators_of(struct hs_target *target)
{
    static const struct hs_allocators UNKNOWN = {.count = 1};
    if (target->allocators)
        return target->allocators;
    struct hs_allocators *found = hs_arena_alloc(&target->arena, 1, sizeof(*found));
    if (!found)
        return &UNKNOWN;
    found->items[found->count++] = detect_malloc(target);
    /* Some builds of torch keep CPU tensors in a mimalloc of their own. */
    const struct hs_module *c10 = hs_module_named(target, "libc10.so");
    if (c10 && hs_module_symbol(target, c10, "mi_malloc_aligned"))
        found->items[found->count++] = (struct hs_allocator){.name = "mimalloc", .library = c10->path};
    return target->allocators = found;
}

void hs_allocators_use_blocks(struct hs_target *target, const struct hs_block_list *blocks)
{
    if (target->allocators)
        target->allocators->blocks = blocks;
}
