#include "config.h"

#include "layout/find/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "layout/file/format.h"
#include "layout/find/child.h"
#include "layout/find/shipped.h"

#define OTHER_USER_MARK ".user"

char *hs_cache_folder(void)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (cache && *cache == '/')
        return hs_format("%s/heapscope", cache);
    return home && *home == '/' ? hs_format("%s/.cache/heapscope", home) : NULL;
}

static uLong add_checksum(uLong sum, const char *text)
{
    return crc32(sum, (const Bytef *)text, (uInt)strlen(text));
}

char *hs_cache_name(const struct hs_install *install, int source)
{
    struct stat status;
    if (fstat(source, &status) != 0)
        return NULL;
    const int64_t stamp[] = {(int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
                             status.st_mtim.tv_nsec};
    uLong maker = add_checksum(0, PACKAGE_VERSION);
    maker = add_checksum(maker, hs_package_file(install->package->probe));
    maker = add_checksum(maker, hs_package_file(install->package->roots));

    HS_AUTO_TEXT struct hs_text name = {0};
    hs_layout_name_append(&name, &install->identity);
    if (install->user)
        hs_text_printf(&name, OTHER_USER_MARK "%u", install->user);
    hs_text_printf(&name, ".%08lx%08lx" HS_LAYOUT_SUFFIX, maker,
                   crc32(0, (const Bytef *)stamp, sizeof(stamp)));
    return hs_text_take(&name);
}

bool hs_cache_name_is_for_another_user(const char *name)
{
    return strstr(name, OTHER_USER_MARK);
}

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_private(int folder, const char *name, mode_t type)
{
    /* O_PATH has no effect on what it opens, whatever that turns out to be. */
    int file = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (file < 0 || (fstat(file, &status) == 0 && (status.st_mode & S_IFMT) == type && is_private(&status)))
        return file;
    close(file);
    return -1;
}

static int open_folder(void)
{
    HS_AUTO_FREE char *path = hs_cache_folder();
    return path ? open_private(AT_FDCWD, path, S_IFDIR) : -1;
}

bool hs_cache_read(const char *name, struct hs_text *bytes)
{
    HS_AUTO_CLOSE int folder = open_folder();
    HS_AUTO_CLOSE int file = folder < 0 ? -1 : open_private(folder, name, S_IFREG);
    if (file < 0)
        return false;
    struct hs_error *error = hs_read_open_file(file, HS_LAYOUT_MOST_BYTES, bytes);
    bool is_read = !error;
    hs_error_destroy(error);
    return is_read;
}

/* Under sudo, HOME may be another user's, and root must not leave folders there that shut its owner out. */
static void make_folders(char *path)
{
    struct stat above = {0};
    for (char *end = path; end;) {
        end = strchr(end + 1, '/');
        if (end)
            *end = '\0';
        if (above.st_uid == geteuid() || (above.st_mode & S_ISVTX))
            mkdir(path, S_IRWXU);
        bool exists = stat(path, &above) == 0;
        if (end)
            *end = '/';
        if (!exists)
            return;
    }
}

struct hs_error *hs_cache_write(const char *name, const struct hs_text *bytes)
{
    HS_AUTO_FREE char *path = hs_cache_folder();
    if (path)
        make_folders(path);
    HS_AUTO_CLOSE int folder = open_folder();
    if (folder < 0)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_PERMISSION, "cannot keep layouts in %s", path ? path : "~/.cache"),
            "Set XDG_CACHE_HOME to a folder that you own and that only you can write to.");
    HS_AUTO_FREE char *file = hs_format("/proc/self/fd/%d/%s", folder, name);
    return file ? hs_file_replace(file, S_IRUSR | S_IWUSR, bytes->items, bytes->count) : hs_error_no_memory();
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

void hs_cache_list(struct hs_arena *arena, hs_strings *names)
{
    HS_AUTO_CLOSE int folder = open_folder();
    HS_AUTO_FREE char *path = folder < 0 ? NULL : hs_format("/proc/self/fd/%d", folder);
    DIR *listing = path ? opendir(path) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (hs_ends_with(entry->d_name, HS_LAYOUT_SUFFIX) &&
            fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
            is_private(&status) && status.st_size)
            hs_vec_push(names, hs_arena_string(arena, entry->d_name));
    }
    closedir(listing);
    hs_vec_sort(names, by_name);
}
