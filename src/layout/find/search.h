/* One search for a layout, shared by the steps that each offer a candidate. */
#pragma once

#include "base/text.h"
#include "layout/find/probe.h"
#include "layout/layout.h"
#include "target/target.h"

/* The names under which a target carries a package's layout, and its origin. Dumps store them. */
#define HS_LAYOUT_ATTACHMENT "layout.%s"
#define HS_ORIGIN_ATTACHMENT "layout-origin.%s"

struct hs_layout_request {
    const char *package;
    const char *version;            /* as exact as the target tells; NULL if it does not */
    const char *abi;                /* NULL for any */
    const struct hs_module *module; /* the binary whose DWARF, or whose neighbouring headers, would serve */
    uint32_t object_header_size;    /* for an extension, sizeof(PyObject) in the target; else 0 */
    /* NULL to accept the layout, or why it does not fit. */
    struct hs_error *(*check)(void *context, const struct hs_layout *layout);
    void *context;
};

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

/* Sets `found` to the layout in `bytes` if it passes the caller's check, or else says why it does not. */
struct hs_error *hs_search_check(struct hs_layout_search *search, const void *bytes, size_t size,
                                 const char *origin);
/* The same, and it attaches the layout to the target. Only what must end the search is an error. */
struct hs_error *hs_search_offer(struct hs_layout_search *search, const void *bytes, size_t size,
                                 const char *origin);
/* Keeps the first such error in `kept`, and gives back one that must end the search. */
struct hs_error *hs_search_note(struct hs_error **kept, struct hs_error *error);
