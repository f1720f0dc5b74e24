/* The folder that dumps and reports go to, which the supervisors of several ranks may share. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct hs_folder {
    char *path; /* absolute */
    char *host; /* fit for a file name */
    bool is_new;
    struct hs_text earlier; /* the names of the dumps that were there at the start, each after a slash */
};

/* Makes the folder if need be, and refuses one that cannot be written. Call deinit even on failure. */
struct hs_error *hs_folder_init(struct hs_folder *folder, const char *path);
/* Removes the folder too, if it is new and empty. */
void hs_folder_deinit(struct hs_folder *folder);

/*
 * "PATH/HOST-rank1-pid4242", to which a file's ending is added. `rank` may be HS_UNKNOWN. A container that is
 * restarted has the same name and pids, so ".2" or so follows if an earlier run left a dump of that name.
 */
char *hs_folder_stem(const struct hs_folder *folder, int64_t rank, int64_t pid);
/* Fails if writing `bytes` would nearly fill the disk, which the job may need. It is thread-safe. */
struct hs_error *hs_folder_make_ready(const struct hs_folder *folder, uint64_t bytes);
/* The folder for spool files: this one, unless it is in RAM and the temporary folder is not. */
const char *hs_folder_spool(const struct hs_folder *folder);
