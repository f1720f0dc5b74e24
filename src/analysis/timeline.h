/*
 * A process's resident memory over time, as a supervisor samples it and a dump stores it (notes.h). The note
 * is a version, then pairs of milliseconds and bytes, each in 8 little-endian bytes.
 */
#pragma once

#include "analysis/report.h"
#include "base/text.h"
#include "base/vec.h"

/* It keeps a few hundred points however long the job runs, and always the latest. A zeroed one is empty. */
struct hs_timeline {
    struct hs_timeline_point {
        int64_t milliseconds, rss;
    } * items;
    size_t count, capacity;
    int64_t spacing; /* in milliseconds */
};

void hs_timeline_add(struct hs_timeline *timeline, double seconds, int64_t rss);
void hs_timeline_deinit(struct hs_timeline *timeline);
/* Appends the note, or nothing if there are too few points for a line. */
void hs_timeline_encode(const struct hs_timeline *timeline, struct hs_text *note);
/* Sets the report's timeline. A note that is malformed, or of a later version, is left out. */
void hs_timeline_decode(const void *note, size_t size, struct hs_report *report);
