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

/* Passes over white space, with the no-break spaces that come with text from a web page. */
const char *hs_skip_blanks(const char *text);
/* "8G", "8GiB", "1.5 gb", "2 gigabytes" or plain bytes. Units are powers of 1,024, as in Docker and Slurm. */
struct hs_error *hs_parse_size(const char *text, uint64_t *bytes);
/* "30s", "500ms", "2 minutes", "1h 30m", plain seconds, or "1:30" and "1:00:00" as Slurm reads them. */
struct hs_error *hs_parse_duration(const char *text, double *seconds);
/* "80%" or "12.5 %", above 0 and at most 100. `share` gets 0.8. */
struct hs_error *hs_parse_share(const char *text, double *share);

/* Seconds on a clock that only goes forward. */
double hs_monotonic_seconds(void);
/* Seconds since 1970. */
double hs_wall_seconds(void);
