/* A path, such as train().history['loss'][3], as a list of typed steps. Read the steps, never the printed
 * text. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

enum hs_path_kind {
    HS_PATH_SILENT,    /* not written in Python: the step into a __dict__, a cell or a model's _modules */
    HS_PATH_ROOT,      /* __main__, train(), <garbage Node> */
    HS_PATH_ATTRIBUTE, /* .history; also a local, a global, or a later part of a root's dotted name */
    HS_PATH_CLOSURE,   /* .<closure>.kept */
    HS_PATH_KEY,       /* ['loss'] */
    HS_PATH_DICT_KEY,  /* .__dict__['not an identifier'] */
    HS_PATH_INDEX,     /* [3] */
    HS_PATH_UNNAMED,   /* .<list_iterator>: Python has no name for the reference, so its type is shown */
};

struct hs_path_step {
    enum hs_path_kind kind;
    const char *name; /* history, 'loss', 3 */
    const char *text; /* .history, ['loss'], [3] */
};

/* Its steps live in an arena, and none of them is silent. */
struct hs_path {
    struct hs_path_step *items;
    size_t count;
};

void hs_path_step_print(enum hs_path_kind kind, const char *name, struct hs_text *text);
struct hs_path_step hs_path_step_make(struct hs_arena *arena, enum hs_path_kind kind, const char *name);
/* A copy of `path` with one more step. */
struct hs_path hs_path_extend(struct hs_arena *arena, struct hs_path path, struct hs_path_step step);
struct hs_path hs_path_copy(struct hs_arena *arena, struct hs_path path);
const char *hs_path_print(struct hs_arena *arena, struct hs_path path);
