/*
 * Follows variables from one look to another. A holder's path can change: `players` becomes
 * `players[*].frames` as it grows, or a list passes from `loading` to `samples`. If looks were matched by
 * their rows' paths alone, all of such a holder would count as growth.
 */
#pragma once

#include "analysis/totals.h"

/* Moves each variable of an older look's `totals` to the path that it has in `newest`. The sums stay the
 * same. */
void hs_match_look(struct hs_path_totals *totals, const struct hs_report *newest);
