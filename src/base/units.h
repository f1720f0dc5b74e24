/* Sizes, counts and durations as people read and type them. */
#pragma once

#include "base/error.h"

/* Returned by value, so that `hs_bytes_label(n).text` can be an argument of printf. */
struct hs_label {
    char text[32];
};

struct hs_label hs_bytes_label(int64_t bytes);     /* "3.9 GiB", "302 MiB", "12 B" */
struct hs_label hs_count_label(int64_t count);     /* "400,000" */
struct hs_label hs_duration_label(double seconds); /* "0.19 s", "12 min", "3.5 h" */

/* "8G", "8GiB", "8gb", "1.5 g" or plain bytes. Units are powers of 1,024, as in Docker and Slurm. */
struct hs_error *hs_parse_size(const char *text, uint64_t *bytes);
/* "30s", "500ms", "5m", "2min", "1h" or plain seconds. */
struct hs_error *hs_parse_duration(const char *text, double *seconds);

/* Seconds on a clock that only goes forward. */
double hs_monotonic_seconds(void);
/* Seconds since 1970. */
double hs_wall_seconds(void);
