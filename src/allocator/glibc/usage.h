/*
 * The bytes that glibc's malloc has given out, read from a running process many times a second. Free chunks
 * under about 10 KiB count as in use, so the figure is for following large blocks, and not for a report.
 */
#pragma once

#include "allocator/glibc/arenas.h"

struct hs_glibc_usage {
    hs_glibc_arenas arenas; /* those that there were at the start */
    hs_addr mapped_bytes;   /* of malloc's count of the bytes in chunks that have their own mapping */
};

/* False if the target's malloc is not glibc's, or its counts cannot be found. Call deinit whatever it gives.
 */
bool hs_glibc_usage_init(struct hs_glibc_usage *usage, struct hs_target *target);
void hs_glibc_usage_deinit(struct hs_glibc_usage *usage);
/* HS_UNKNOWN if malloc changed its lists during the reading. */
int64_t hs_glibc_usage_read(const struct hs_glibc_usage *usage, struct hs_target *target);
