/* Types and small macros that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An address in the target. It is never a pointer here: target/memory.h turns it into bytes. */
typedef uint64_t hs_addr;

/* The half-open range [start, end) of target addresses. */
struct hs_range {
    hs_addr start, end;
};

/* A size or count that the source cannot tell. Reports show it as null, never as 0. */
#define HS_UNKNOWN INT64_MIN

#define HS_KIB (UINT64_C(1) << 10)
#define HS_MIB (UINT64_C(1) << 20)
#define HS_GIB (UINT64_C(1) << 30)

#define HS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define HS_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for qsort. */
#define HS_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#define HS_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HS_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define HS_MUST_CHECK __attribute__((warn_unused_result))
/* A scope guard: `function` gets the variable's address when it goes out of scope. */
#define HS_CLEANUP(function) __attribute__((cleanup(function)))

/* `alignment` is a power of two. */
static inline uint64_t hs_align_down(uint64_t value, uint64_t alignment)
{
    return value & ~(alignment - 1);
}

static inline uint64_t hs_align_up(uint64_t value, uint64_t alignment)
{
    return hs_align_down(value + alignment - 1, alignment);
}

static inline bool hs_range_contains(struct hs_range range, hs_addr address)
{
    return address >= range.start && address < range.end;
}
