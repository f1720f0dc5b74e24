#include "native/scan/packages.h"

#include <limits.h>
#include <stdio.h>

#include "base/hash.h"

/* A wheel keeps its libraries in NAME/ or NAME.libs/. Gives 0 for a library of no wheel. */
static uint64_t package_hash(const struct hs_module *module)
{
    static const char MARK[] = "-packages/";
    const char *mark = strstr(module->path, MARK);
    if (!mark)
        return 0;
    const char *start = mark + strlen(MARK);
    char name[NAME_MAX + 1];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, "/."), start);
    return hs_hash_string(name);
}

static void number_modules(hs_package *of_module, const struct hs_target *target)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map numbers = {0};
    for (size_t index = 0; index < HS_MIN(target->modules.count, UINT16_MAX); index++) {
        uint64_t hash = package_hash(&target->modules.items[index]);
        uint64_t *number = hash ? hs_map_insert(&numbers, hash) : NULL;
        if (number && !*number)
            *number = index + 1;
        of_module[index] = number ? (hs_package)*number : HS_NO_PACKAGE;
    }
}

void hs_packages_find(struct hs_packages *packages, const struct hs_cpp_types *types, size_t block_count)
{
    const struct hs_target *target = types->target;
    packages->of_module = hs_alloc(target->modules.count + 1, sizeof(hs_package));
    if (!packages->of_module || !types->of_block)
        return;
    number_modules(packages->of_module, target);
    packages->of_block = hs_alloc(block_count + 1, sizeof(hs_package));
    for (size_t block = 0; packages->of_block && block < block_count; block++) {
        const struct hs_cpp_type *type =
            types->of_block[block] == HS_NO_CPP_TYPE ? NULL : &types->list.items[types->of_block[block]];
        /* Every library has its own copy of the standard templates, and the linker picks any one. */
        if (type && !type->is_standard)
            packages->of_block[block] = packages->of_module[type->module - target->modules.items];
    }
}

void hs_packages_deinit(struct hs_packages *packages)
{
    hs_free(packages->of_module);
    hs_free(packages->of_block);
    *packages = (struct hs_packages){0};
}
