/*
 * Growable arrays. A zeroed one is empty.
 *
 *     HS_AUTO_VEC HS_VEC(int) numbers = {0};
 *     hs_vec_push(&numbers, 7);
 *     hs_vec_each (number, &numbers)
 *         use(*number);
 *
 * A push that cannot grow the array drops its item and gives false; see base/alloc.h on failures.
 */
#pragma once

#include <stdlib.h>

#include "base/alloc.h"
#include <string.h>

#define HS_VEC(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

bool hs_vec_grow(void *pointer_to_items, size_t *capacity, size_t wanted, size_t item_size);

void hs_vec_shrink(void *pointer_to_items, size_t *capacity, size_t count, size_t item_size);

/* Frees a large array's spare room. */
#define hs_vec_trim(vec) \
    hs_vec_shrink(&(vec)->items, &(vec)->capacity, (vec)->count, sizeof(__typeof__(*(vec)->items)))

/* Makes room for `wanted` items in all. */
#define hs_vec_reserve(vec, wanted)            \
    (HS_LIKELY((wanted) <= (vec)->capacity) || \
     hs_vec_grow(&(vec)->items, &(vec)->capacity, (wanted), sizeof(__typeof__(*(vec)->items))))

/* The item is variadic so that it can be a compound literal. It must not read the array itself. */
#define hs_vec_push(vec, ...)                                   \
    __extension__({                                             \
        bool pushed_ = hs_vec_reserve((vec), (vec)->count + 1); \
        if (pushed_)                                            \
            (vec)->items[(vec)->count++] = (__VA_ARGS__);       \
        pushed_;                                                \
    })

/* Adds all the items of another array, or none. */
#define hs_vec_append(vec, other)                                              \
    __extension__({                                                            \
        bool appended_ = hs_vec_reserve((vec), (vec)->count + (other)->count); \
        if (appended_ && (other)->count)                                       \
            memcpy((vec)->items + (vec)->count, (other)->items,                \
                   (other)->count * sizeof(__typeof__(*(vec)->items)));        \
        (vec)->count += appended_ ? (other)->count : 0;                        \
        appended_;                                                             \
    })

#define hs_vec_pop(vec) ((vec)->items[--(vec)->count])
#define hs_vec_last(vec) (&(vec)->items[(vec)->count - 1])

#define hs_vec_each(item, vec)                                                                           \
    for (__typeof__(&*(vec)->items) item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; \
         (item)++)

#define hs_vec_sort(vec, compare)                                                                       \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), (compare)) \
                      : (void)0)

/* `compare` gets `context` as its third argument. */
#define hs_vec_sort_with(vec, compare, context)                                                         \
    ((vec)->count > 1                                                                                   \
         ? qsort_r((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), (compare), (context)) \
         : (void)0)

#define hs_vec_deinit(vec) \
    (hs_free((void *)(vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* `items` is the first member, so the guard for a plain block serves. */
#define HS_AUTO_VEC HS_AUTO_FREE

typedef HS_VEC(struct hs_range) hs_ranges;
typedef HS_VEC(const char *) hs_strings;
