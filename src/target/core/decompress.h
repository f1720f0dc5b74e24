/* One streaming interface to zstd, lz4, gzip and xz. Streams that were joined with cat read as one. */
#pragma once

#include "base/error.h"

/* Bytes to read or room to write. Whoever uses some moves `next` on. */
struct hs_window {
    uint8_t *next;
    size_t left;
};

struct hs_decompressor;

/* Knows the format by the first bytes of the input. Input in no known format passes through unchanged. */
struct hs_error *hs_decompressor_create(const uint8_t *start, size_t size,
                                        struct hs_decompressor **decompressor);
void hs_decompressor_destroy(struct hs_decompressor *decompressor);

/* "zstd" and so on; NULL for input that passes through. */
const char *hs_decompressor_format(const struct hs_decompressor *decompressor);
/* Decodes until the input or the room for output ends. Gives NULL, or why the input cannot be decoded. */
const char *hs_decompressor_step(struct hs_decompressor *decompressor, struct hs_window *in,
                                 struct hs_window *out);
