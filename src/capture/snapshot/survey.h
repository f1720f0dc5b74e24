/*
 * Searches a process for the owners of payloads, while reading as little of the payloads as it can. It leaps
 * over what looks like a large block, and comes back only if no owner has claimed it. Its guesses decide what
 * is read first, never what a snapshot holds, so the process may be running.
 */
#pragma once

#include "capture/snapshot/payloads.h"
#include "target/live/remote.h"

struct hs_survey {
    const struct hs_remote *remote;
    const hs_mappings *mappings;
    struct hs_memory *memory;
    uint64_t page_size;
    const struct hs_payload_kinds *kinds;
    double deadline;          /* on the monotonic clock; 0 for none */
    hs_ranges *headed_blocks; /* unless NULL, gets in no order each large block whose header was seen */
};

/* Searches the ordered set `pages`. `blocks`, unless NULL, gets in order those that lie in large blocks. */
void hs_survey_run(const struct hs_survey *survey, const hs_ranges *pages, struct hs_owners *owners,
                   hs_ranges *blocks);
