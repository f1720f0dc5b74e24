/* The walk of glibc's heaps. */
#pragma once

#include "allocator/blocks.h"
#include "allocator/glibc/arenas.h"

void hs_glibc_walk(const struct hs_allocator *allocator, struct hs_target *target,
                   struct hs_block_list *list);
/* Marks the chunks in fastbins and tcaches, whose headers say that they are in use. False if a list is
 * broken. */
bool hs_glibc_mark_cached(struct hs_block_list *blocks, struct hs_memory *memory,
                          const hs_glibc_arenas *arenas);
