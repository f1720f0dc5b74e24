#include "native/scan/packages.h"

#include <limits.h>
#include <stdio.h>

#include "base/hash.h"
#include "target/modules.h"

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

static hs_package package_of_module(const struct hs_packages *packages, const struct hs_target *target,
                                    const struct hs_module *module)
{
    return module ? packages->of_module[module - target->modules.items] : HS_NO_PACKAGE;
}

static hs_package package_of_type(const struct hs_packages *packages, const struct hs_cpp_types *types,
                                  size_t block)
{
    const struct hs_cpp_type *type =
        types->of_block[block] == HS_NO_CPP_TYPE ? NULL : &types->list.items[types->of_block[block]];
    /* Every library has its own copy of the standard templates, and the linker picks any one. */
    return type && !type->is_standard ? package_of_module(packages, types->target, type->module)
                                      : HS_NO_PACKAGE;
}

/* A vector has no type, but its elements do. One pointer alone could be stale. */
static hs_package package_of_elements(const struct hs_packages *packages, const struct hs_cpp_types *types,
                                      const struct hs_pointers *pointers, size_t block)
{
    hs_package common = HS_NO_PACKAGE;
    if (pointers->of_block[block].count < 2)
        return HS_NO_PACKAGE;
    hs_each_pointer (pointer, pointers, pointers->of_block[block]) {
        hs_package package = package_of_type(packages, types, pointer->block);
        if (package == HS_NO_PACKAGE || hs_packages_differ(package, common))
            return HS_NO_PACKAGE;
        common = package;
    }
    return common;
}

/* An allocator that a library brings for itself serves only that library's package. */
static void mark_bundled_heaps(struct hs_packages *packages, const struct hs_target *target,
                               const struct hs_native_blocks *blocks, const struct hs_block_list *heaps)
{
    hs_package of_allocator[HS_MOST_ALLOCATORS] = {HS_NO_PACKAGE};
    bool is_any_bundled = false;
    for (size_t index = 1; index < heaps->allocators.count; index++)
        hs_vec_each (module, &target->modules)
            if (heaps->allocators.items[index].library == module->path)
                is_any_bundled |=
                    (of_allocator[index] = package_of_module(packages, target, module)) != HS_NO_PACKAGE;
    for (size_t block = 0, near = 0; is_any_bundled && block < blocks->list.count; block++) {
        if (blocks->list.items[block].is_in_pool || blocks->list.items[block].overhead ||
            packages->of_block[block] != HS_NO_PACKAGE)
            continue;
        near = hs_block_find(heaps, blocks->list.items[block].start, near);
        if (near != HS_NO_BLOCK)
            packages->of_block[block] =
                of_allocator[hs_block_allocator(heaps, near) - heaps->allocators.items];
    }
}

void hs_packages_find(struct hs_packages *packages, const struct hs_cpp_types *types,
                      const struct hs_pointers *pointers, const struct hs_block_list *heaps)
{
    const struct hs_target *target = types->target;
    size_t count = pointers->blocks->list.count;
    packages->of_module = hs_alloc(target->modules.count + 1, sizeof(hs_package));
    packages->of_block =
        packages->of_module && types->of_block ? hs_alloc(count + 1, sizeof(hs_package)) : NULL;
    if (!packages->of_block)
        return;
    number_modules(packages->of_module, target);
    for (size_t block = 0; block < count; block++)
        packages->of_block[block] = types->of_block[block] == HS_NO_CPP_TYPE
                                        ? package_of_elements(packages, types, pointers, block)
                                        : package_of_type(packages, types, block);
    mark_bundled_heaps(packages, target, pointers->blocks, heaps);
}

hs_package hs_package_at(const struct hs_packages *packages, struct hs_target *target, hs_addr address)
{
    return package_of_module(packages, target, hs_module_at(target, address));
}

void hs_packages_deinit(struct hs_packages *packages)
{
    hs_free(packages->of_module);
    hs_free(packages->of_block);
    *packages = (struct hs_packages){0};
}
