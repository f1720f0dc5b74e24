/*
 * A dump of a real process, kept unpacked in memory so that it can be patched and opened again and again.
 *
 * Importing torch leaves a heap of over 100 MB that scans cross and little else reads. So a subject with
 * torch hides the pages in which the walkers read nothing, which is what makes it cheap enough to fuzz.
 */
#pragma once

#include "base/ranges.h"
#include "fuzz/support/checks.h"
#include "fuzz/support/sites.h"
#include "target/core/elf_core.h"

struct fuzz_subject {
    struct fuzz_file file;
    uint8_t *bytes; /* the file's, and writable */
    struct hs_elf_core core;
    hs_ranges shown; /* by granule; if it is empty, all are shown */

    struct hs_target *opened;
    hs_pager *pager;           /* its own */
    uint64_t pages, lost_page; /* how many it has fetched; the one of them that goes missing, or 0 */
};

void fuzz_subject_init(struct fuzz_subject *subject, const char *path);
void fuzz_subject_deinit(struct fuzz_subject *subject);
/* A subject serves one target at a time. */
struct hs_error *fuzz_subject_open(struct fuzz_subject *subject, struct hs_target **target);
