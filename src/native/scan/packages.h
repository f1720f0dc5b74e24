/*
 * Which installed package's code made a block, as far as its C++ type, its elements or its allocator tell.
 * The structures of one package seldom point into another's, so a pointer that does is probably stale.
 */
#pragma once

#include "allocator/blocks.h"
#include "native/cpp_types.h"
#include "native/scan/pointers.h"

/* The same number for all libraries of one package. */
typedef uint16_t hs_package;

#define HS_NO_PACKAGE 0

struct hs_packages {
    hs_package *of_module;
    hs_package *of_block;
};

/* Call it after hs_cpp_types_of_blocks. It leaves `of_block` NULL when out of memory. */
void hs_packages_find(struct hs_packages *packages, const struct hs_cpp_types *types,
                      const struct hs_pointers *pointers, const struct hs_block_list *heaps);
/* The package of the library that `address` lies in. */
hs_package hs_package_at(const struct hs_packages *packages, struct hs_target *target, hs_addr address);
void hs_packages_deinit(struct hs_packages *packages);

static inline bool hs_packages_differ(hs_package one, hs_package other)
{
    return one != other && one != HS_NO_PACKAGE && other != HS_NO_PACKAGE;
}
