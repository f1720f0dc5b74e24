#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

enum {
    TEMPORARY_NAME_TRIES = 100,
    /* Of the file's name, so that the temporary one stays within NAME_MAX. */
    MOST_KEPT_CHARACTERS = 200,
};

void hs_close_at(const int *file)
{
    if (*file >= 0)
        close(*file);
}

static struct hs_error *not_regular(const char *path, mode_t mode)
{
    return hs_error_new(HS_ERROR_UNSUPPORTED, "%s is %s", path,
                        S_ISDIR(mode) ? "a directory" : "not a regular file");
}

struct hs_error *hs_file_open_regular(const char *path, int *file)
{
    /* The type is checked before opening, which has effects on some devices, and after, in case of a swap. */
    struct stat status;
    *file = -1;
    if (stat(path, &status) != 0)
        return hs_error_errno(errno, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return not_regular(path, status.st_mode);
    int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (opened < 0)
        return hs_error_errno(errno, "cannot open %s", path);
    if (fstat(opened, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(opened);
        return not_regular(path, status.st_mode);
    }
    *file = opened;
    return NULL;
}

struct hs_error *hs_file_read(const char *path, size_t most, struct hs_text *text)
{
    HS_AUTO_CLOSE int file = -1;
    HS_TRY(hs_file_open_regular(path, &file));
    for (size_t start = text->count; text->count - start <= most;) {
        char buffer[16 * HS_KIB];
        ssize_t length = TEMP_FAILURE_RETRY(read(file, buffer, sizeof(buffer)));
        if (length <= 0)
            return length ? hs_error_errno(errno, "cannot read %s", path) : NULL;
        size_t before = text->count;
        hs_text_append_bytes(text, buffer, (size_t)length);
        if (text->count == before)
            return hs_error_no_memory();
    }
    return hs_error_new(HS_ERROR_UNSUPPORTED, "%s is larger than %zu bytes", path, most);
}

struct hs_error *hs_file_write_all(int file, const void *bytes, size_t length, const char *name)
{
    for (const char *next = bytes; length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, next, length));
        if (written <= 0)
            return hs_error_errno(written ? errno : ENOSPC, "cannot write %s", name);
        next += written;
        length -= (size_t)written;
    }
    return NULL;
}

bool hs_path_names_descriptor(const char *path)
{
    return fnmatch("/dev/std*", path, FNM_PATHNAME) == 0 || fnmatch("/dev/fd/*", path, FNM_PATHNAME) == 0 ||
           fnmatch("/proc/*/fd/*", path, FNM_PATHNAME) == 0;
}

static int open_temporary(struct hs_new_file *new_file, mode_t mode)
{
    int kept = (int)(hs_base_name(new_file->path) - new_file->path) + MOST_KEPT_CHARACTERS;
    for (int attempt = 0; attempt < TEMPORARY_NAME_TRIES; attempt++) {
        HS_AUTO_FREE char *name =
            hs_format("%.*s.%d.%d.partial", kept, new_file->path, (int)getpid(), attempt);
        errno = ENOMEM;
        int file = name ? open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode) : -1;
        if (file >= 0) {
            new_file->temporary = name;
            name = NULL;
        }
        if (file >= 0 || errno != EEXIST)
            return file;
    }
    return -1;
}

struct hs_error *hs_new_file_init(struct hs_new_file *new_file, const char *path, mode_t mode)
{
    *new_file = (struct hs_new_file){.file = -1, .path = hs_strdup(path)};
    if (!new_file->path)
        return hs_error_no_memory();
    struct stat status;
    if (hs_path_names_descriptor(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        new_file->file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    else
        new_file->file = open_temporary(new_file, mode);
    if (new_file->file < 0)
        return hs_error_remedy(hs_error_errno(errno, "cannot write %s", path),
                               "Name a file in a folder that exists and that you may write to.");
    return NULL;
}

struct hs_error *hs_new_file_check(const char *path)
{
    /* A pipe is not tried: opening and closing it would give its reader an end of file. */
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return NULL;
    HS_CLEANUP(hs_new_file_deinit) struct hs_new_file new_file;
    return hs_new_file_init(&new_file, path, S_IRUSR | S_IWUSR);
}

/* A file that is itself a mount point, as `docker run -v FILE:FILE` makes, can only be written into. */
static struct hs_error *copy_into_place(const struct hs_new_file *new_file)
{
    HS_AUTO_CLOSE int file = open(new_file->path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOFOLLOW);
    ssize_t sent = file < 0 ? -1 : 1;
    for (off_t offset = 0; sent > 0;)
        sent = sendfile(file, new_file->file, &offset, HS_GIB);
    return sent < 0 ? hs_error_errno(errno, "cannot write %s", new_file->path) : NULL;
}

struct hs_error *hs_new_file_commit(struct hs_new_file *new_file)
{
    if (!new_file->temporary)
        return NULL;
    /* Some file systems report a full disk only here. */
    if (fsync(new_file->file) != 0 && errno != EINVAL)
        return hs_error_errno(errno, "cannot write %s", new_file->path);
    if (rename(new_file->temporary, new_file->path) != 0)
        return errno == EBUSY ? copy_into_place(new_file)
                              : hs_error_errno(errno, "cannot write %s", new_file->path);
    hs_free(new_file->temporary);
    new_file->temporary = NULL;
    return NULL;
}

void hs_new_file_deinit(struct hs_new_file *new_file)
{
    hs_close_at(&new_file->file);
    if (new_file->temporary)
        unlink(new_file->temporary);
    hs_free(new_file->temporary);
    hs_free(new_file->path);
    *new_file = (struct hs_new_file){.file = -1};
}

struct hs_error *hs_file_replace(const char *path, mode_t mode, const void *bytes, size_t length)
{
    HS_CLEANUP(hs_new_file_deinit) struct hs_new_file new_file;
    HS_TRY(hs_new_file_init(&new_file, path, mode));
    HS_TRY(hs_file_write_all(new_file.file, bytes, length, path));
    return hs_new_file_commit(&new_file);
}
