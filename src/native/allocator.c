#include "native/allocator.h"

#include "target/modules.h"

/* Even a bare interpreter takes more than this from the malloc that serves it. */
#define IDLE_ARENA_BYTES (256 * HS_KIB)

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

struct hs_allocators hs_allocators_detect(struct hs_target *target, const struct hs_malloc_heap *glibc)
{
    /* A replacement that was loaded late, as some extension's dependency, replaces nothing. */
    struct hs_allocators found = {.general = glibc->arena_bytes <= IDLE_ARENA_BYTES ? find_replacement(target)
                                                                                    : NULL};
    found.is_glibc = !found.general && glibc->arena_count;
    if (found.is_glibc)
        found.general = "glibc";
    const struct hs_module *c10 = hs_module_named(target, "libc10.so");
    found.torch_has_mimalloc = c10 && hs_module_symbol(target, c10, "mi_malloc_aligned");
    return found;
}
