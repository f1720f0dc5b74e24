/* Looks inside the larger holders of a report. */
#pragma once

#include "analysis/holders/holders.h"

/* Gives each a summary, and with `keeps_contents` its whole contents too. */
void hs_contents_describe(const struct hs_heap *heap, const struct hs_holders *holders, bool keeps_contents,
                          hs_holder_list *rows, struct hs_arena *arena);
/* A few words on what `contents` is mostly made of. `object` is the holder's own object. */
const char *hs_contents_summary(const struct hs_heap *heap, hs_node object, const struct hs_holder *holder,
                                const struct hs_contents *contents, struct hs_arena *arena);
