/* What a report says of a look that waited for the peak of a step. capture/peak/ leaves its note on the
 * target. */
#pragma once

#include "analysis/layers/phase.h"
#include "base/text.h"
#include "target/target.h"

/* Dumps store the note, so its name, its fields' order and the values of its enums never change. */
#define HS_NOTE_PEAK "peak/1"

enum hs_peak_outcome {
    HS_PEAK_FOUND,
    HS_PEAK_NO_STEP,  /* no step showed in the time allowed */
    HS_PEAK_NO_TORCH, /* the process has not imported torch */
    HS_PEAK_MISSED,   /* steps showed, but they ended before a look could be taken */
};

/* What told how much memory was in use from moment to moment. */
enum hs_peak_gauge {
    HS_GAUGE_NONE, /* nothing did, so the looks went by the phases alone */
    HS_GAUGE_MALLOC,
    HS_GAUGE_CUDA,
};

struct hs_peak_note {
    int64_t outcome, gauge;
    int64_t steps, looks;
    int64_t watched_milliseconds;
    int64_t bytes;           /* of the tensors at the look, on the devices that the gauge measures */
    int64_t shortfall_bytes; /* how far the gauge was below its highest reading, or HS_UNKNOWN */
};

struct hs_peak {
    struct hs_peak_note note;
    const char *phase;    /* "forward", "backward", "optimizer", or NULL */
    const char *location; /* "train.py:41", or NULL */
    const char *function; /* "train()", or NULL */
    const char *message;  /* all of that in a sentence or two */
};

/* False if the target has no note, or one that cannot be true. */
bool hs_peak_note_of(const struct hs_target *target, struct hs_peak_note *note);
/* Appends why a look whose outcome is not HS_PEAK_FOUND is at no peak, and what to do. */
void hs_peak_explain_absence(const struct hs_peak_note *note, struct hs_text *text);
/* Sets report->peak if the target has the note. The report must have its stacks. */
void hs_peak_describe(const struct hs_target *target, struct hs_report *report);
