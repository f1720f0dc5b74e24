/* The packages that have layouts: how each is probed, and which of its releases are alike. */
#pragma once

#include "layout/layout.h"

/* The ABI of a free-threaded CPython. That of the default build is "". */
#define HS_ABI_FREE_THREADED "freethreaded"

struct hs_package {
    const char *name;
    const char *probe, *roots; /* in layouts/ */
    bool is_cpp;
    const char *marker;            /* a header by which its include folder is known */
    const char *const *companions; /* how the names of its other binaries start; ends in NULL */
    uint64_t probe_bytes;          /* the memory that compiling its probe needs */
    /* How many leading numbers two versions must share for one's layout to be tried on the other... */
    unsigned alike_numbers; /* ...before a probe */
    unsigned least_numbers; /* ...at all */
};

struct hs_error *hs_package_named(const char *name, const struct hs_package **package);
/* The text of a probe or a list of roots. */
const char *hs_package_file(const char *name);

enum {
    HS_VERSION_NUMBERS = 3,
    HS_MINOR_NUMBERS = 2, /* those that make a minor version */
};

struct hs_version {
    unsigned numbers[HS_VERSION_NUMBERS];
    unsigned count;
    bool is_release; /* nothing follows the numbers but perhaps a local label, as in 2.3.1+cu121 */
};

/* NULL gives a version without numbers. */
struct hs_version hs_version_parse(const char *text);
unsigned hs_version_shared_numbers(struct hs_version a, struct hs_version b);
