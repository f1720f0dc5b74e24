#include "target/core/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"

enum {
    LONGEST_BUILD_ID = 64
};

/* What we use of elfutils/debuginfod.h, which need not be installed. */
static struct {
    void *(*begin)(void);
    void (*end)(void *client);
    int (*find_executable)(void *client, const unsigned char *build_id, int length, char **path);
    void (*set_progress)(void *client, int (*function)(void *client, long done, long total));
    void (*set_user_data)(void *client, void *data);
    void *(*get_user_data)(void *client);
} api;

static bool load_library(void)
{
    /* It stays loaded: libcurl cannot be unloaded safely. */
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    *(void **)&api.begin = dlsym(library, "debuginfod_begin");
    *(void **)&api.end = dlsym(library, "debuginfod_end");
    *(void **)&api.find_executable = dlsym(library, "debuginfod_find_executable");
    *(void **)&api.set_progress = dlsym(library, "debuginfod_set_progressfn");
    *(void **)&api.set_user_data = dlsym(library, "debuginfod_set_user_data");
    *(void **)&api.get_user_data = dlsym(library, "debuginfod_get_user_data");
    return api.begin && api.end && api.find_executable && api.set_progress && api.set_user_data &&
           api.get_user_data;
}

static int is_cancelled(void *client, long done, long total)
{
    (void)done;
    (void)total;
    struct hs_error *error = hs_progress_tick(api.get_user_data(client), "asking debuginfod for a binary");
    bool cancelled = error != NULL;
    hs_error_destroy(error);
    return cancelled;
}

char *hs_debuginfod_fetch(struct hs_span build_id, const struct hs_progress *progress)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers || !build_id.size || build_id.size > LONGEST_BUILD_ID || !load_library())
        return NULL;
    void *client = api.begin();
    if (!client)
        return NULL;
    api.set_user_data(client, (void *)progress);
    api.set_progress(client, is_cancelled);
    char *cached = NULL;
    int file = api.find_executable(client, build_id.bytes, (int)build_id.size, &cached);
    api.end(client);
    if (file < 0)
        return NULL;
    close(file);
    char *path = hs_strdup(cached);
    free(cached);
    return path;
}
