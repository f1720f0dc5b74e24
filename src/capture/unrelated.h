/* Large libraries that use neither Python nor torch, such as CUDA's. No analysis reads their data. */
#pragma once

#include "target/target.h"

bool hs_module_is_unrelated(struct hs_target *target, const struct hs_module *module);
