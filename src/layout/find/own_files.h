/* The steps of a search that make a layout from the target's own files, or find it in the cache. */
#pragma once

#include "layout/find/search.h"

struct hs_error *hs_search_debug_symbols(struct hs_layout_search *search);
struct hs_error *hs_search_debuginfod(struct hs_layout_search *search);
struct hs_error *hs_search_cached_probe(struct hs_layout_search *search);
struct hs_error *hs_search_probe(struct hs_layout_search *search);
