#include "base/vec.h"

#include <string.h>

/* Arrays this large grow by a quarter, not a half: mremap is cheap, and spare room counts against the budget.
 */
#define LARGE_BYTES (8 * HS_MIB)

static bool set_capacity(void *pointer_to_items, size_t *capacity, size_t wanted, size_t item_size)
{
    void *items = NULL;
    memcpy(&items, pointer_to_items, sizeof(items));
    items = hs_resize(items, wanted, item_size);
    if (!items)
        return false;
    memcpy(pointer_to_items, &items, sizeof(items));
    *capacity = wanted;
    return true;
}

bool hs_vec_grow(void *pointer_to_items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t larger = *capacity + *capacity / (*capacity * item_size < LARGE_BYTES ? 2 : 4) + 8;
    return set_capacity(pointer_to_items, capacity, HS_MAX(larger, wanted), item_size);
}

void hs_vec_shrink(void *pointer_to_items, size_t *capacity, size_t count, size_t item_size)
{
    if (count * item_size >= LARGE_BYTES)
        set_capacity(pointer_to_items, capacity, count, item_size);
}
