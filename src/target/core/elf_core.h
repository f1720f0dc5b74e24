/* The ELF structure of a core: its segments and notes, checked against each other and the file's size. */
#pragma once

#include "base/vec.h"
#include "target/core/span.h"

struct hs_segment {
    struct hs_range range;
    uint32_t permissions; /* PF_R, PF_W, PF_X */
    uint64_t offset;
    uint64_t written; /* how many of its first bytes the writer put in the file */
    uint64_t present; /* how many of those are still there */
};

struct hs_note {
    const char *owner;
    uint32_t type;
    struct hs_span content;
};

/* It points into the image, which must outlive it. */
struct hs_elf_core {
    struct hs_span image;
    uint16_t machine;
    HS_VEC(struct hs_segment) segments; /* sorted and disjoint */
    HS_VEC(struct hs_note) notes;
    uint64_t expected_size; /* larger than the image's if the file was cut short */
    uint64_t missing_bytes; /* of memory */
};

/* Says what a file is, from its first bytes, if it is not a core that can be read. */
struct hs_error *hs_elf_core_identify(struct hs_span start, const char *name);

/* Call deinit whatever this gives. */
struct hs_error *hs_elf_core_init(struct hs_elf_core *core, struct hs_span image, const char *name);
void hs_elf_core_deinit(struct hs_elf_core *core);

const struct hs_segment *hs_elf_core_segment_at(const struct hs_elf_core *core, hs_addr address);
/* What the file itself holds from `address` to the end of its segment. It may be empty. */
struct hs_span hs_elf_core_bytes_from(const struct hs_elf_core *core, hs_addr address);
