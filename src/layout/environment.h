/* Makes the layouts of a Python environment that the user names. This runs that Python, and a compiler. */
#pragma once

#include "base/arena.h"
#include "base/progress.h"
#include "base/vec.h"
#include "layout/find/probe.h"

struct hs_environment_package {
    struct hs_install install;
    hs_strings binaries; /* any of which may have DWARF */
};

/* A zeroed one is empty. */
struct hs_environment {
    HS_VEC(struct hs_environment_package) packages; /* CPython first */
    struct hs_arena arena;
};

/* Asks `python` what it has installed; it imports none of it. Call deinit whatever this gives. */
struct hs_error *hs_environment_init(struct hs_environment *environment, const char *python,
                                     const struct hs_progress *progress);
void hs_environment_deinit(struct hs_environment *environment);

/*
 * Makes a layout from the package's headers and debug symbols together. It goes to the cache, or, if `folder`
 * is not NULL, there, in the form that ships: borrowing from no other. Free `path` with hs_free.
 */
struct hs_error *hs_environment_build(const struct hs_environment_package *package, const char *folder,
                                      const struct hs_progress *progress, char **path);
