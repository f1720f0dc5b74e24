/* Says which tensor an autograd node saved in a user's words: "output of tanh" for TanhBackward0.result. */
#pragma once

#include "base/text.h"

/* `node` is the type of the autograd node, and `field` its name for the tensor. */
void hs_saved_tensor_describe(const char *node, const char *field, struct hs_text *text);
