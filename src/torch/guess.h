/*
 * Finds references in bytes that no layout explains: a class from an extension, a lambda, a deleter's
 * context. Its edges are guesses, which count only where the target's own reference count has room for them.
 */
#pragma once

#include "torch/cursor.h"

/* Scans bytes that no layout explains, and `depth` levels of what they point to, for references. */
void hs_torch_guess(struct hs_torch *torch, hs_node node, struct hs_range range, unsigned depth,
                    hs_edge_label label);
/* The same for the allocation at `address`, or for the object there if it is a tensor or storage. */
void hs_torch_guess_at(struct hs_torch *torch, hs_node node, hs_addr address, unsigned depth,
                       hs_edge_label label);
/* The same for a whole object of unknown size, and its vectors. */
void hs_torch_guess_object(struct hs_torch *torch, hs_node node, hs_addr object);
