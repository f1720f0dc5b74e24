/* Tests a layout against the target: first on what every torch has, then on the objects that turn up. */
#pragma once

#include "torch/classes.h"

/* Whether a live tensor, storage or autograd node looks as its layout says. */
bool hs_torch_object_fits(struct hs_torch *torch, const struct hs_class *class, hs_addr object);
bool hs_torch_storage_fits(const struct hs_torch *torch, const uint8_t *bytes);
/* Tests the layout on the first few objects of each class. A subclass that fails is read as its base. True
 * once it needs to see no more of the class. */
bool hs_torch_sample(struct hs_torch *torch, struct hs_class *class, hs_addr object);
/* Why the samples so far rule the layout out, or NULL. */
struct hs_error *hs_torch_judge_samples(const struct hs_torch *torch);
/* Tests the layout on torch's Python types and its undefined tensor. It needs no graph. */
struct hs_error *hs_torch_check_layout(struct hs_torch *torch);
