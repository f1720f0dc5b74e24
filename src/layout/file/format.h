/*
 * The layout file: lines of text, compressed with zstd. doc/contributing/layouts.md describes it.
 *
 * A dump carries such files, so they are untrusted. In a layout that was read, every offset lies inside its
 * shape, no shape contains itself, and a walk over a shape's inline parts is bounded in depth and length.
 */
#pragma once

#include "base/text.h"
#include "layout/layout.h"

#define HS_LAYOUT_MAGIC "heapscope-layout"
#define HS_LAYOUT_SUFFIX ".layout.zst"
#define HS_LAYOUT_MOST_BYTES (32 * HS_MIB)
enum {
    HS_LAYOUT_FORMAT = 1
};

/* Takes a file's bytes, compressed or not. `origin` is a string literal, for the layout's identity. */
struct hs_error *hs_layout_read(const void *bytes, size_t size, const char *origin,
                                struct hs_layout **layout);
/* Appends the text of everything that the layout's names reach. */
void hs_layout_write_text(const struct hs_layout *layout, struct hs_text *text);
/* Appends the same, compressed: hard if `is_for_shipping`, else quickly. */
struct hs_error *hs_layout_write(const struct hs_layout *layout, bool is_for_shipping, struct hs_text *bytes);

struct hs_error *hs_layout_validate(const struct hs_layout *layout);

/* The word for a kind in the file; NULL past the last kind. */
const char *hs_shape_kind_name(unsigned kind);
