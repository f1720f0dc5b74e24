/* Damage to a subject, as a fuzzer's bytes spell it. Any bytes are a valid patch. */
#pragma once

#include "fuzz/support/subject.h"

struct fuzz_patch {
    uint8_t kind;   /* mostly a word that the analysis reads; else a note, a layout or a read that fails */
    uint8_t word;   /* which of those near the place */
    uint16_t place; /* the site of the read, the note, or the number in the layout */
    uint8_t sample;
    uint8_t value; /* how the new value is made */
    uint16_t argument;
};

struct fuzz_patcher {
    struct fuzz_subject subject;
    struct fuzz_sites reads; /* those of an analysis of the sound subject */
    HS_VEC(struct fuzz_original {
        uint8_t *place;
        uint64_t value;
    }) originals;
};

/* Applies a patch if it is one of the file, before that is opened. */
void fuzz_patch_file(struct fuzz_patcher *patcher, struct fuzz_patch patch);
/* Applies it if it is one of the opened target. */
void fuzz_patch_target(const struct fuzz_patcher *patcher, struct fuzz_patch patch, struct hs_target *target);
void fuzz_patches_undo(struct fuzz_patcher *patcher);
