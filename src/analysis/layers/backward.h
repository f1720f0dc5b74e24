/* Plays a live graph's backward pass through on paper, to find how high its memory will go. */
#pragma once

#include "analysis/layers/activations.h"

/* `saved` is one graph's, in the order of its forward pass. Gives how much lower the peak is at half the
 * batch. */
int64_t hs_backward_half_batch_saving(const struct hs_charges *charges, const struct hs_activation *saved,
                                      size_t count, uint32_t device);
