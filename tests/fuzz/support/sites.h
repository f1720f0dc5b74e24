/*
 * Events, such as reads and allocations, grouped by the code that makes them. Nearly all come from a few hot
 * loops, so choosing a site first and then one of its events gives rare code the same attention as those.
 */
#pragma once

#include "base/common.h"

enum {
    FUZZ_MOST_SITES = 1 << 14,
    FUZZ_SAMPLES = 32,
};

struct fuzz_event {
    uint64_t number; /* from 1, among all events */
    hs_addr address;
    size_t size;
};

struct fuzz_site {
    uint64_t callers; /* a hash of the innermost ones */
    uint64_t events;
    struct fuzz_event samples[FUZZ_SAMPLES]; /* the first event, then a fair choice of the others */
};

/* It never allocates, so it can record allocations. A zeroed one is empty. */
struct fuzz_sites {
    uint64_t events;
    size_t count;
    struct fuzz_site items[FUZZ_MOST_SITES]; /* in the order of their first events */
    uint16_t slots[2 * FUZZ_MOST_SITES];
};

/* Records an event here. The innermost `depth` calls tell one site from another. */
void fuzz_sites_record(struct fuzz_sites *sites, int depth, hs_addr address, size_t size);
const struct fuzz_event *fuzz_site_sample(const struct fuzz_site *site, uint64_t choice);

/* Every read of a target's memory (target/memory.h) goes by this. */
extern struct fuzz_reads {
    struct fuzz_sites *recorder; /* or NULL */
    uint64_t countdown;          /* the read that brings it to 0 fails */
} fuzz_reads;
