#include "cli/output.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/arguments.h"
#include "target/core/unpack.h"

enum {
    MOST_LINKS = 40 /* as in the kernel */
};

struct hs_error *hs_output_resolve(const char *path, struct hs_text *file)
{
    /* The kernel follows the links first, so that its rules on loops and on links in /tmp apply. */
    if (!hs_path_names_descriptor(path) && access(path, W_OK) != 0 && errno != ENOENT)
        return hs_error_remedy(hs_error_errno(errno, "cannot write %s", path),
                               "Name a file that you may write to.");
    uint64_t failures = hs_alloc_failures();
    hs_text_truncate(file, 0);
    hs_text_append(file, path);
    for (int count = 0; count < MOST_LINKS && !hs_path_names_descriptor(hs_text_string(file)); count++) {
        const char *link = hs_text_string(file);
        char target[PATH_MAX];
        ssize_t length = readlink(link, target, sizeof(target));
        if (length <= 0)
            break;
        hs_text_truncate(file, *target == '/' ? 0 : (size_t)(hs_base_name(link) - link));
        hs_text_append_bytes(file, target, (size_t)length);
    }
    return failures == hs_alloc_failures() ? NULL : hs_error_no_memory();
}

struct hs_error *hs_output_check_input(const char *output, const char *input)
{
    struct stat written;
    struct stat read;
    bool is_stdin = strcmp(input, "-") == 0;
    if ((output ? stat(output, &written) : fstat(STDOUT_FILENO, &written)) != 0 ||
        (is_stdin ? fstat(STDIN_FILENO, &read) : stat(input, &read)) != 0 || !S_ISREG(written.st_mode) ||
        written.st_dev != read.st_dev || written.st_ino != read.st_ino)
        return NULL;
    return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "the output would overwrite %s, which is an input",
                                        is_stdin ? "standard input" : input),
                           "Name another file, such as -o report.html.");
}

static struct hs_error *spare_cores(const char *path)
{
    if (!hs_core_recognise(path))
        return NULL;
    return hs_error_remedy(hs_error_new(HS_ERROR_USAGE,
                                        "the report would overwrite %s, which is a dump, a core or a binary",
                                        path),
                           "Name another file, such as -o report.html, or remove that one first.");
}

struct hs_error *hs_output_check(const char *path, bool is_report)
{
    HS_AUTO_TEXT struct hs_text file = {0};
    if (is_report)
        HS_TRY(spare_cores(path));
    HS_TRY(hs_output_resolve(path, &file));
    return hs_new_file_check(hs_text_string(&file));
}

struct hs_error *hs_output_write_report(const char *path, const struct hs_text *report)
{
    HS_AUTO_TEXT struct hs_text file = {0};
    HS_TRY(spare_cores(path));
    HS_TRY(hs_output_resolve(path, &file));
    HS_CLEANUP(hs_new_file_deinit) struct hs_new_file new_file;
    HS_TRY(hs_new_file_init(&new_file, hs_text_string(&file), HS_REPORT_FILE_MODE));
    struct stat old;
    if (new_file.temporary && stat(new_file.path, &old) == 0) {
        /* Only root can give a file away. Where the group cannot be kept, neither is its permission. */
        bool has_group = fchown(new_file.file, old.st_uid, old.st_gid) == 0 ||
                         fchown(new_file.file, (uid_t)-1, old.st_gid) == 0;
        (void)fchmod(new_file.file, old.st_mode & (S_IRWXU | S_IRWXO | (has_group ? S_IRWXG : 0)));
    }
    HS_TRY(hs_file_write_all(new_file.file, report->items, report->count, path));
    return hs_new_file_commit(&new_file);
}
