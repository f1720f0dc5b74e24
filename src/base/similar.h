/* How alike two names are, for suggesting what a typo meant. */
#pragma once

#include "base/common.h"

/* The insertions, deletions and replacements that turn one into the other. It sees the last 255 bytes of
 * each. */
size_t hs_edit_distance(const char *left, const char *right);
