/*
 * The executable and libraries of a core, found on this machine. They supply the pages that cores leave out.
 *
 * A path in a core is untrusted. It is only ever opened for reading, only if it names a regular file, and its
 * bytes are used only if it is an ELF file that matches what the core holds of it.
 */
#pragma once

#include "base/map.h"
#include "base/progress.h"
#include "target/core/elf_core.h"
#include "target/target.h"

/* Where to look for them. */
struct hs_core_options {
    const char *sysroot;    /* or NULL */
    const char *executable; /* or NULL */
    const struct hs_progress *progress;
};

enum hs_binary_status {
    HS_BINARY_MISSING,
    HS_BINARY_DIFFERENT,
    HS_BINARY_UNCHECKED, /* the core holds nothing to compare it with */
    HS_BINARY_MATCHED,
};

struct hs_binary {
    const char *name;     /* as the core has it */
    const char *found_at; /* NULL unless it is used */
    enum hs_binary_status status;
    struct hs_span image;
};

struct hs_binaries {
    HS_VEC(struct hs_binary) list;
    struct hs_string_map positions;
    const char *sysroot;
};

/* Looks for each binary in the target's mappings, and warns of those it lacks. The executable is required. */
struct hs_error *hs_binaries_find(struct hs_binaries *binaries, struct hs_target *target,
                                  const struct hs_elf_core *core, const struct hs_core_options *options);
void hs_binaries_deinit(struct hs_binaries *binaries);

/* The granule at `address` of a file mapping, or NULL. */
const uint8_t *hs_binaries_page(const struct hs_binaries *binaries, const struct hs_mapping *mapping,
                                hs_addr address);
/* Opens a binary, or another file of the target, which is sought where the binary nearest to it was found. */
int hs_binaries_open(const struct hs_binaries *binaries, const char *path);
