#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "layout/find/probe.h"

enum {
    MOST_LEVELS = 3 /* from /usr/lib/x86_64-linux-gnu/libc10.so up to /usr */
};

/* Opens the nearest include/`inner` above `binary` that has `marker`, and that header too. */
static int open_include(const char *root, const char *binary, const char *inner, const char *marker,
                        int *header)
{
    HS_AUTO_FREE char *above = hs_strdup(binary ? binary : "");
    for (unsigned level = 0; above && level < MOST_LEVELS && strrchr(above, '/'); level++) {
        *strrchr(above, '/') = '\0';
        HS_AUTO_FREE char *path = hs_format("%s%s/include/%s", root, above, inner);
        int folder = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
        if (folder < 0)
            continue;
        *header = openat(folder, marker, O_PATH | O_CLOEXEC);
        if (*header >= 0)
            return folder;
        close(folder);
    }
    return -1;
}

static struct hs_error *no_headers(const char *package, const char *remedy)
{
    return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "%s's headers are not installed", package), "%s",
                           remedy);
}

struct hs_error *hs_headers_init(struct hs_headers *headers, const struct hs_install *install)
{
    *headers = (struct hs_headers){.folders = {-1, -1, -1}, .marker = -1};
    const struct hs_package *python;
    HS_TRY(hs_package_named("cpython", &python));
    struct hs_version version = hs_version_parse(install->python_version);
    HS_AUTO_FREE char *inner = hs_format("python%u.%u%s", version.numbers[0], version.numbers[1],
                                         install->is_free_threaded ? "t" : "");
    if (!inner)
        return hs_error_no_memory();

    int *folders = headers->folders;
    folders[HS_HEADERS_PYTHON] =
        open_include(install->root, install->python_binary, inner, python->marker, &headers->marker);
    if (folders[HS_HEADERS_PYTHON] < 0)
        return no_headers("Python", "Install them: on Debian and Ubuntu, the package is python3-dev.");
    folders[HS_HEADERS_PREFIX] = openat(folders[HS_HEADERS_PYTHON], "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (install->package == python)
        return NULL;
    close(headers->marker);
    headers->marker = -1;
    folders[HS_HEADERS_OWN] =
        open_include(install->root, install->binary, "", install->package->marker, &headers->marker);
    if (folders[HS_HEADERS_OWN] < 0)
        return no_headers(install->package->name, "Install the whole package, with its include folder.");
    return NULL;
}

void hs_headers_deinit(struct hs_headers *headers)
{
    for (size_t i = 0; i < HS_HEADER_FOLDER_COUNT; i++)
        hs_close_at(&headers->folders[i]);
    hs_close_at(&headers->marker);
}
