/* A running process, read page by page without pausing it. capture/ builds snapshots on this. */
#pragma once

#include "target/target.h"

/* Explains each refusal: no such process, a zombie, a kernel thread, no permission. */
struct hs_error *hs_live_open(int64_t pid, struct hs_target **target);
