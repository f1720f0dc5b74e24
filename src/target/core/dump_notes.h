/*
 * The notes that make an ELF core a heapscope dump: all of a target but its memory.
 * doc/contributing/formats.md describes them. One table of fields serves both directions, so the writer and
 * the reader cannot drift apart.
 */
#pragma once

#include "base/text.h"
#include "target/core/elf_core.h"
#include "target/target.h"

/* Appends the contents of the dump's PT_NOTE segment. */
void hs_dump_notes_encode(const struct hs_target *target, struct hs_text *notes);

bool hs_dump_notes_present(const struct hs_elf_core *core);
/* Fills an empty target. `name` is for error messages. */
struct hs_error *hs_dump_notes_decode(const struct hs_elf_core *core, const char *name,
                                      struct hs_target *target);
