/* One search for a layout, shared by the steps that each offer a candidate. */
#pragma once

#include "base/text.h"
#include "layout/find/probe.h"
#include "layout/store.h"

struct hs_layout_search {
    struct hs_target *target;
    const struct hs_layout_request *request;
    const struct hs_progress *progress;
    struct hs_install install;
    struct hs_layout *found;
    struct hs_error *refusal;  /* why the first candidate did not fit */
    struct hs_error *obstacle; /* why no probe was compiled */
    struct hs_arena arena;
};

/* Takes the layout in `bytes` if it passes the caller's check. Only what must end the search is an error. */
struct hs_error *hs_search_offer(struct hs_layout_search *search, const void *bytes, size_t size,
                                 const char *origin);
/* Keeps the first such error in `kept`, and gives back one that must end the search. */
struct hs_error *hs_search_note(struct hs_error **kept, struct hs_error *error);

/* The steps that make a layout from the target's own files, or find it in the cache. */
struct hs_error *hs_search_debug_symbols(struct hs_layout_search *search);
struct hs_error *hs_search_debuginfod(struct hs_layout_search *search);
struct hs_error *hs_search_cached_probe(struct hs_layout_search *search);
struct hs_error *hs_search_probe(struct hs_layout_search *search);
