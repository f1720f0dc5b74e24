/* A file's bytes, mapped for reading, so that only the pages which are touched cost memory. */
#pragma once

#include "base/error.h"

struct hs_image {
    const uint8_t *bytes;
    uint64_t size;
};

/* The image outlives the descriptor. `name` is for the error message. */
struct hs_error *hs_image_init(struct hs_image *image, int file, const char *name);
void hs_image_deinit(struct hs_image *image);

/* The `size` bytes at `offset`, or NULL if the image ends before they do. */
static inline const uint8_t *hs_image_at(struct hs_image image, uint64_t offset, uint64_t size)
{
    return image.bytes && offset <= image.size && size <= image.size - offset ? image.bytes + offset : NULL;
}
