/* Small ELF cores, written here with none of the code under test. */
#pragma once

#include <elf.h>

#include "base/text.h"
#include "target/target.h"

struct sample_core {
    struct hs_text notes, memory;
    HS_VEC(Elf64_Phdr) segments;
};

void sample_note(struct sample_core *core, const char *owner, uint32_t type, const void *bytes, size_t size);
/* A writable segment whose first `stored` bytes are `fill`. */
void sample_segment(struct sample_core *core, hs_addr start, uint64_t size, uint64_t stored, uint8_t fill);
/* Lays the file out as the kernel does, and frees `core`. */
struct hs_text sample_finish(struct sample_core *core);

struct hs_error *sample_open(const void *bytes, size_t size, struct hs_target **target);
/* Asserts that opening the bytes gives an error that has `words` in its message. */
void sample_refused(const void *bytes, size_t size, const char *words);
/* The byte at `address`, or -1. */
int sample_byte(struct hs_target *target, hs_addr address);
