#include "fuzz/support/sites.h"

#include "base/hash.h"
#include "fuzz/support/checks.h"

enum {
    READ_DEPTH = 5
};

struct fuzz_reads fuzz_reads;

/* What frame pointers lead to, on x86-64 and aarch64 alike. */
struct frame {
    const struct frame *caller;
    uintptr_t returns_to;
};

void fuzz_sites_record(struct fuzz_sites *sites, int depth, hs_addr address, size_t size)
{
    uint64_t callers = 0;
    const struct frame *frame = __builtin_frame_address(0);
    for (; depth && frame->caller > frame; depth--, frame = frame->caller)
        callers = hs_hash_u64(callers ^ frame->returns_to);

    size_t slot = callers % HS_COUNT(sites->slots);
    while (sites->slots[slot] && sites->items[sites->slots[slot] - 1].callers != callers)
        slot = (slot + 1) % HS_COUNT(sites->slots);
    if (!sites->slots[slot]) {
        FUZZ_REQUIRE(sites->count < FUZZ_MOST_SITES);
        sites->items[sites->count++].callers = callers;
        sites->slots[slot] = (uint16_t)sites->count;
    }

    struct fuzz_site *site = &sites->items[sites->slots[slot] - 1];
    struct fuzz_event event = {++sites->events, address, size};
    uint64_t place =
        site->events < FUZZ_SAMPLES ? site->events : 1 + hs_hash_u64(event.number) % site->events;
    if (place < FUZZ_SAMPLES)
        site->samples[place] = event;
    site->events++;
}

const struct fuzz_event *fuzz_site_sample(const struct fuzz_site *site, uint64_t choice)
{
    return &site->samples[choice % HS_MIN(site->events, FUZZ_SAMPLES)];
}

/* Every read comes here, so it must be cheap. */
__attribute__((no_sanitize("address", "undefined", "coverage"))) bool hs_fuzz_admit_read(hs_addr address,
                                                                                         size_t size)
{
    if (fuzz_reads.recorder)
        fuzz_sites_record(fuzz_reads.recorder, READ_DEPTH, address, size);
    return !fuzz_reads.countdown || --fuzz_reads.countdown;
}
