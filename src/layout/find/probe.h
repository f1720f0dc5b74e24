/* Finds an installed package's headers, and compiles its probe against them. */
#pragma once

#include <sys/types.h>

#include "base/progress.h"
#include "layout/dwarf/recipe.h"
#include "layout/find/package.h"

/* Paths are as the package's own process sees them. */
struct hs_install {
    const struct hs_package *package;
    struct hs_layout_identity identity;
    const char *root;   /* where that process's "/" is: "", or "/proc/PID/root" */
    const char *binary; /* one of the package's; its headers are in an include folder beside or above it */
    const char *python_binary; /* the same for CPython, whose headers every probe needs */
    const char *python_version;
    bool is_free_threaded; /* that CPython is */
    uid_t user;            /* whom root becomes to run the compiler, or 0 */
};

enum hs_header_folder {
    HS_HEADERS_OWN,
    HS_HEADERS_PYTHON,
    HS_HEADERS_PREFIX, /* above Python's: where Debian has pyconfig.h, and conda pybind11 */
    HS_HEADER_FOLDER_COUNT,
};

struct hs_headers {
    int folders[HS_HEADER_FOLDER_COUNT];
    int marker; /* the package's marker header */
};

/* Call deinit whatever this gives. */
struct hs_error *hs_headers_init(struct hs_headers *headers, const struct hs_install *install);
void hs_headers_deinit(struct hs_headers *headers);

/* Gives an open object file. $CC and $CXX choose the compiler. */
struct hs_error *hs_probe_compile(const struct hs_install *install, const struct hs_headers *headers,
                                  const struct hs_recipe *recipe, const struct hs_progress *progress,
                                  int *object);
