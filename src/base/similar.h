/* How alike two names are, for suggesting what a typo meant. */
#pragma once

#include "base/common.h"

/* The edit distance between the last 255 bytes of the two names. */
size_t hs_edit_distance(const char *left, const char *right);
