/* What the first bytes of an ELF binary tell, and whether a file is the binary that a core began with. */
#pragma once

#include <elf.h>

#include "target/core/span.h"

bool hs_binary_is_elf(struct hs_span start);
/* False past the last program header, or where `start` is too short to hold it. */
bool hs_binary_header(struct hs_span start, size_t index, Elf64_Phdr *header);
/* Empty if it has none within `start`. */
struct hs_span hs_binary_build_id(struct hs_span start);

/*
 * `loaded` is what the core holds of the binary's start. With a build id, that and the program headers must
 * agree, so a stripped copy serves. Without one the bytes must, and they include the file's size and layout.
 */
bool hs_binary_matches(struct hs_span loaded, struct hs_span file);
