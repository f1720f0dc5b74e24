/* Finds out which allocators a target has. A new kind of allocator is listed here. */
#include "allocator/glibc/glibc.h"
#include "target/modules.h"

static const struct {
    const char *symbol, *name;
} REPLACEMENTS[] = {
    {"mallctl", "jemalloc"},
    {"tc_malloc", "tcmalloc"},
    {"mi_malloc", "mimalloc"},
    {"__TBB_malloc_proxy", "tbbmalloc"},
};

static const char *find_replacement(struct hs_target *target)
{
    hs_vec_each (module, &target->modules) {
        if (!hs_module_symbol(target, module, "malloc"))
            continue;
        for (size_t index = 0; index < HS_COUNT(REPLACEMENTS); index++)
            if (hs_module_symbol(target, module, REPLACEMENTS[index].symbol))
                return REPLACEMENTS[index].name;
    }
    return hs_module_named(target, "ld-musl") ? "musl" : NULL;
}

static struct hs_allocator detect_malloc(struct hs_target *target)
{
    bool is_in_use = false;
    struct hs_allocator glibc = hs_glibc_detect(target, &is_in_use);
    /* A replacement that was loaded late, as some extension's dependency, replaces nothing. */
    const char *replacement = is_in_use ? NULL : find_replacement(target);
    return replacement ? (struct hs_allocator){.name = replacement} : glibc;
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
