/* Hash functions for in-memory tables. Their values are never stored. */
#pragma once

#include "base/common.h"

static inline uint64_t hs_hash_u64(uint64_t value)
{
    value = (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    value = (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ (value >> 32);
}

static inline uint64_t hs_hash_string(const char *string)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *string; string++)
        hash = (hash ^ (unsigned char)*string) * UINT64_C(0x100000001b3);
    return hash;
}
