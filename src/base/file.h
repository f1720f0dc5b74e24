/* Whole-file reads, and writes that leave either the old file or the complete new one. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

void hs_close_at(const int *file);
/* For a descriptor that is -1 until it is opened. */
#define HS_AUTO_CLOSE HS_CLEANUP(hs_close_at)

/* Opens a regular file for reading. Anything else, such as a FIFO or a device, is refused without blocking.
 */
struct hs_error *hs_file_open_regular(const char *path, int *file);
/* Appends a regular or /proc file to `text`. One of more than `most` bytes is an error. */
struct hs_error *hs_file_read(const char *path, size_t most, struct hs_text *text);
/* `name` is for the error message. */
struct hs_error *hs_file_write_all(int file, const void *bytes, size_t length, const char *name);

/* /dev/stdout, /dev/fd/3 and their like. They may lead to a regular file, which is not to be replaced. */
bool hs_path_names_descriptor(const char *path);

struct hs_new_file {
    int file;
    char *path;
    char *temporary; /* NULL when `path` is a device or a pipe, which is written in place */
};

/* Starts the file under a temporary name. `mode` is subject to the umask. Call deinit whatever this gives. */
struct hs_error *hs_new_file_init(struct hs_new_file *new_file, const char *path, mode_t mode);
/* Checks that `path` could be written, so that a command can refuse before long work. It leaves no file. */
struct hs_error *hs_new_file_check(const char *path);
/* Gives the file its name. */
struct hs_error *hs_new_file_commit(struct hs_new_file *new_file);
/* Removes the file unless it was committed. */
void hs_new_file_deinit(struct hs_new_file *new_file);
/* The three in one. */
struct hs_error *hs_file_replace(const char *path, mode_t mode, const void *bytes, size_t length);
