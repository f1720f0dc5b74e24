#include "target/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>

/* What we use of elfutils/debuginfod.h, which need not be installed. */
struct debuginfod {
    void *(*begin)(void);
    int (*find)(void *client, const unsigned char *id, int length, char **path);
    void (*set_progress)(void *client, int (*tick)(void *client, long done, long total));
    void (*end)(void *client);
};

static __thread const struct hs_progress *download_progress;

static int tick_download(void *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    struct hs_error *error = hs_progress_tick(download_progress, "downloading from debuginfod");
    bool is_cancelled = error;
    hs_error_destroy(error);
    return is_cancelled;
}

int hs_debuginfod_fetch(enum hs_debuginfod_file kind, const char *build_id,
                        const struct hs_progress *progress, char **path)
{
    /* The library brings curl and TLS, which are slow to start and cannot be unloaded safely. */
    const char *servers = getenv("DEBUGINFOD_URLS");
    void *library = build_id && servers && *servers ? dlopen("libdebuginfod.so.1", RTLD_LAZY) : NULL;
    if (!library)
        return -1;
    const char *finder =
        kind == HS_DEBUGINFOD_BINARY ? "debuginfod_find_executable" : "debuginfod_find_debuginfo";
    struct debuginfod calls = {dlsym(library, "debuginfod_begin"), dlsym(library, finder),
                               dlsym(library, "debuginfod_set_progressfn"), dlsym(library, "debuginfod_end")};
    void *client = calls.begin && calls.find && calls.set_progress && calls.end ? calls.begin() : NULL;
    if (!client)
        return -1;
    download_progress = progress;
    calls.set_progress(client, tick_download);
    int file = calls.find(client, (const unsigned char *)build_id, 0, path);
    calls.end(client);
    return HS_MAX(file, -1);
}
