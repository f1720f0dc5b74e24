/* An ELF file as the loader left it in a target's memory. Internal to modules.c. Nothing in it is trusted. */
#pragma once

#include <elf.h>

#include "base/vec.h"
#include "target/memory.h"

enum {
    HS_IMAGE_MOST_SEGMENTS = 64
};

struct hs_image {
    struct hs_memory *memory;
    struct hs_range range;
    hs_addr bias;
    bool is_executable;
    Elf64_Phdr segments[HS_IMAGE_MOST_SEGMENTS];
    size_t segment_count;
    hs_addr symbols, strings, gnu_hash, sysv_hash, versions; /* each 0 if it has none */
    uint64_t strings_size;
};

/* False if no loadable 64-bit ELF header is at `start`. It holds nothing that must be freed. */
bool hs_image_read(struct hs_image *image, struct hs_memory *memory, hs_addr start);
/* Finds the default version of a dynamic symbol that the image defines. */
bool hs_image_symbol(const struct hs_image *image, const char *name, Elf64_Sym *symbol);
/* Appends the headers and tables that the other functions read. */
void hs_image_table_ranges(const struct hs_image *image, hs_ranges *ranges);
/* Gives the length of the build id, or 0. */
size_t hs_image_build_id(const struct hs_image *image, uint8_t *bytes, size_t capacity);
