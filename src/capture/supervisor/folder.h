/* The folder that dumps and reports go to, which the supervisors of several ranks may share. */
#pragma once

#include "base/error.h"

struct hs_folder {
    char *path; /* absolute */
    char *host; /* fit for a file name */
    bool is_new;
};

/* Makes the folder if need be, and refuses one that cannot be written. Call deinit whatever it gives. */
struct hs_error *hs_folder_init(struct hs_folder *folder, const char *path);
/* Removes the folder too, if it is new and empty. */
void hs_folder_deinit(struct hs_folder *folder);

/* "PATH/HOST-rank1-pid4242", to which a file's ending is added. `rank` may be HS_UNKNOWN. */
char *hs_folder_stem(const struct hs_folder *folder, int64_t rank, int64_t pid);
/* Refuses to take the last of a disk, which the job may need. Safe from any thread. */
struct hs_error *hs_folder_make_ready(const struct hs_folder *folder, uint64_t bytes);
/* Where to spool: here, unless that would take memory all the same. */
const char *hs_folder_spool(const struct hs_folder *folder);
