/*
 * A holder's path can change as it grows: `players` becomes `players[*].frames`, and `shelf.batch_1` joins
 * `shelf.batch_*`. Matched by path alone, all of it would pass for growth.
 */
#pragma once

#include "analysis/paths.h"

/* Moves what `older` has under another name to the paths of `newer`. Its sums stay the same. Gives a path
 * whose figures had to be shared out among several, or NULL. */
const char *hs_follow_renames(struct hs_path_totals *older, const struct hs_path_totals *newer);
