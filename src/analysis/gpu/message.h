/* Reads the figures out of torch's CUDA out-of-memory message, as any release words it. */
#pragma once

#include "base/common.h"

/* The message rounds them to two decimals of their unit. Each may be HS_UNKNOWN. */
struct hs_oom_message {
    int64_t device;
    int64_t requested, total, free, allowed, allocated, reserved;
};

/* False if `text` is about no GPU's memory. An error of the driver or of cuBLAS is, but has no figures. */
bool hs_oom_message_parse(const char *text, struct hs_oom_message *message);
