/* When memory is short enough for a capture, and how soon to poll again. The caller supplies the figures. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "target/memory_limit.h"

/* A threshold of memory use. Crossing it triggers a capture, and raises it. */
struct hs_alarm {
    int64_t used, level; /* `level` is HS_UNKNOWN where the alarm does not apply */
    int64_t fired_at_bytes;
    double fired_at_seconds;
    unsigned firings;
};

struct hs_pressure {
    uint64_t size; /* --limit as a size, or 0 */
    double share;  /* --limit as a share, or 0 */

    struct hs_memory_use use;
    int64_t job_bytes;
    struct hs_alarm real;   /* near the limit at which the kernel kills */
    struct hs_alarm chosen; /* the job's own memory, against --limit */
    double rate;            /* bytes a second: the recent maximum */
    double now, rated_at;
    int64_t rated_job_bytes, rated_used;
};

/* `limit` is "8G", "90%" or NULL. */
struct hs_error *hs_pressure_init(struct hs_pressure *pressure, const char *limit);
void hs_pressure_update(struct hs_pressure *pressure, struct hs_memory_use use, int64_t job_bytes,
                        double now);
/* Whether a capture is due. If so, it counts as made, and `reason` gets the figures as a sentence. */
bool hs_pressure_take_alarm(struct hs_pressure *pressure, struct hs_text *reason);

/* Bytes until the kernel kills; INT64_MAX if that is not known. */
int64_t hs_pressure_headroom(const struct hs_pressure *pressure);
/* Whether the job could run out before a dump is written, if it ran meanwhile. */
bool hs_pressure_is_urgent(const struct hs_pressure *pressure);
/* Seconds to the next poll, given the processor time that one takes. */
double hs_pressure_interval(const struct hs_pressure *pressure, double cost);
