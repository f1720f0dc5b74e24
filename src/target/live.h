/* A running process, read page by page without pausing it. capture/ builds snapshots on this. */
#pragma once

#include "target/target.h"

/* Explains each refusal: no such process, a zombie, a kernel thread, no permission. */
struct hs_error *hs_live_open(int64_t pid, struct hs_target **target);
/*
 * Reads the bytes as they are now, past the pages that a live target has cached. It is for polling a few
 * words. On any other target it is hs_read.
 */
bool hs_read_now(struct hs_target *target, hs_addr address, void *out, size_t size) HS_MUST_CHECK;
