/* Many small allocations that are freed together. A zeroed arena is empty. */
#pragma once

#include "base/common.h"

struct hs_arena {
    struct hs_arena_chunk *newest;
    size_t used, capacity;
};

/* `count` zeroed items, aligned for any type, or NULL. */
void *hs_arena_alloc(struct hs_arena *arena, size_t count, size_t size) HS_MUST_CHECK;
void *hs_arena_copy(struct hs_arena *arena, const void *items, size_t count, size_t size) HS_MUST_CHECK;
/* These three never return NULL: out of memory they give "", and the failure is counted (base/alloc.h). */
const char *hs_arena_string(struct hs_arena *arena, const char *string);
const char *hs_arena_printf(struct hs_arena *arena, const char *format, ...) HS_PRINTF(2, 3);
/* Text from a target, as hs_text_append_inert gives it. */
const char *hs_arena_inert(struct hs_arena *arena, const void *bytes, size_t length, size_t most);
/* Takes over all that `other` has allocated, and leaves that empty. */
void hs_arena_adopt(struct hs_arena *arena, struct hs_arena *other);
void hs_arena_deinit(struct hs_arena *arena);
