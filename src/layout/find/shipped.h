/* The layouts that come with heapscope, and the names of layout files. */
#pragma once

#include "base/text.h"
#include "base/vec.h"
#include "layout/find/package.h"

enum {
    HS_NAME_PART_SIZE = 48
};

/* What a file's name says: PACKAGE-VERSION[-ABI]-MACHINE.layout.zst. */
struct hs_layout_name {
    char package[HS_NAME_PART_SIZE], version[HS_NAME_PART_SIZE], abi[HS_NAME_PART_SIZE],
        machine[HS_NAME_PART_SIZE];
};

/* Appends the name without its suffix. Whatever could not be part of a file's name becomes "_". */
void hs_layout_name_append(struct hs_text *text, const struct hs_layout_identity *identity);
bool hs_layout_name_parse(const char *file_name, struct hs_layout_name *name);

struct hs_shipped {
    const char *file_name;
    struct hs_layout_name name;
    const char *bytes;
    size_t size;
    unsigned shared_numbers; /* with the version that was asked for */
    uint64_t distance;
};

typedef HS_VEC(struct hs_shipped) hs_shipped_list;

/* All of them, by machine (x86_64 before aarch64), package and version. */
void hs_shipped_all(hs_shipped_list *list);
/*
 * Those of `wanted`'s package and ABI, the nearest to its version first. An ABI of "" is any but the
 * free-threaded one. Other machines' are given only to a machine that has none, since the size of a mutex
 * moves every field after it.
 */
void hs_shipped_near(const struct hs_layout_identity *wanted, hs_shipped_list *list);

/*
 * Appends the file of `layout`, with what it lacks taken from the nearest shipped layout of its minor
 * version: headers do not have the private structs, nor debug symbols the macros. Afterwards `layout` is fit
 * only to be destroyed.
 */
struct hs_error *hs_shipped_complete(struct hs_layout *layout, struct hs_text *bytes);
