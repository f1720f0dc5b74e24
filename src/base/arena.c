#include "base/arena.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define FIRST_CHUNK (4 * HS_KIB)
#ifdef HS_FUZZING
/* Under the sanitizers each item has its own chunk, so that overruns show and any allocation can fail. */
#define LARGEST_CHUNK 0
#define ALIGNMENT 1
#else
/* A chunk of this size, with its headers, fills whole huge pages. */
#define LARGEST_CHUNK (8 * HS_MIB - 128 * HS_KIB)
#define ALIGNMENT 16
#endif

struct hs_arena_chunk {
    struct hs_arena_chunk *older;
    _Alignas(16) char bytes[];
};

void *hs_arena_alloc(struct hs_arena *arena, size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        bytes = SIZE_MAX / 2; /* hs_alloc refuses this, and counts the failure */
    bytes = hs_align_up(bytes, ALIGNMENT);
    if (!arena->newest || bytes > arena->capacity - arena->used) {
        size_t capacity = arena->capacity * 2 + FIRST_CHUNK;
        capacity = HS_MIN(capacity, LARGEST_CHUNK);
        capacity = HS_MAX(capacity, bytes);
        struct hs_arena_chunk *chunk = hs_alloc(1, sizeof(*chunk) + capacity);
        if (!chunk)
            return NULL;
        chunk->older = arena->newest;
        *arena = (struct hs_arena){.newest = chunk, .capacity = capacity};
    }
    arena->used += bytes;
    return arena->newest->bytes + arena->used - bytes;
}

void *hs_arena_copy(struct hs_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = hs_arena_alloc(arena, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

const char *hs_arena_string(struct hs_arena *arena, const char *string)
{
    const char *copy = hs_arena_copy(arena, string, strlen(string) + 1, 1);
    return copy ? copy : "";
}

const char *hs_arena_printf(struct hs_arena *arena, const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    return hs_arena_string(arena, hs_text_string(&text));
}

const char *hs_arena_inert(struct hs_arena *arena, const void *bytes, size_t length, size_t most)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_text_append_inert(&text, bytes, length, most);
    return hs_arena_string(arena, hs_text_string(&text));
}

void hs_arena_adopt(struct hs_arena *arena, struct hs_arena *other)
{
    struct hs_arena_chunk **end = &other->newest;
    while (*end)
        end = &(*end)->older;
    if (other->newest) {
        *end = arena->newest;
        *arena = *other;
    }
    *other = (struct hs_arena){0};
}

void hs_arena_deinit(struct hs_arena *arena)
{
    while (arena->newest) {
        struct hs_arena_chunk *older = arena->newest->older;
        hs_free(arena->newest);
        arena->newest = older;
    }
    *arena = (struct hs_arena){0};
}
