/* Names the C++ object that a block starts with, by its RTTI, and remembers each vtable that it has seen. */
#pragma once

#include "base/map.h"
#include "native/scan/blocks.h"
#include "target/target.h"

struct hs_cpp_type {
    /* Inert and without template arguments. The control block of a shared pointer goes by what it controls.
     */
    const char *name;
    const struct hs_module *module; /* the one that has its vtable */
    bool is_standard;               /* it is the standard library's, which says little about its purpose */
    bool is_control_block;
};

/* Set the first two, and zero the rest. */
struct hs_cpp_types {
    struct hs_target *target;
    struct hs_arena *names;
    HS_VEC(struct hs_cpp_type) list;
    struct hs_map by_vtable; /* an index plus one, or 0 for a word that is no vtable */
    uint32_t *of_block;      /* what hs_cpp_type_at gives for each native block */
};

#define HS_NO_CPP_TYPE UINT32_MAX

/* The type of the object at `address`, as an index into `list`; or HS_NO_CPP_TYPE. */
uint32_t hs_cpp_type_at(struct hs_cpp_types *types, hs_addr address);
/* Its name, or "". */
const char *hs_cpp_type_name_at(struct hs_cpp_types *types, hs_addr address);
/* Fills `of_block`. False when out of memory. */
bool hs_cpp_types_of_blocks(struct hs_cpp_types *types, const struct hs_native_blocks *blocks);
void hs_cpp_types_deinit(struct hs_cpp_types *types);
