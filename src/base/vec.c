#include "base/vec.h"

#include <string.h>

/* From this size on, growing moves pages and not bytes, and base/prefault.h makes spare room cost memory. */
#define LARGE_BYTES (8 * HS_MIB)

bool hs_vec_grow(void *pointer_to_items, size_t *capacity, size_t wanted, size_t item_size)
{
    void *items = NULL;
    memcpy(&items, pointer_to_items, sizeof(items));
    size_t larger = *capacity + *capacity / (*capacity * item_size < LARGE_BYTES ? 2 : 4) + 8;
    larger = HS_MAX(larger, wanted);
    items = hs_resize(items, larger, item_size);
    if (!items)
        return false;
    memcpy(pointer_to_items, &items, sizeof(items));
    *capacity = larger;
    return true;
}
