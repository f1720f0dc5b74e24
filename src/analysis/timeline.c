#include "analysis/timeline.h"

#include <string.h>

#define MILLISECONDS 1e3
enum {
    VERSION_NUMBER = 1,
    MOST_POINTS = 512,
    FIRST_SPACING = 100
};

void hs_timeline_add(struct hs_timeline *timeline, double seconds, int64_t rss)
{
    struct hs_timeline_point *points = timeline->items;
    timeline->spacing = HS_MAX(timeline->spacing, FIRST_SPACING);
    /* The last point stands in for the present until it is far enough from the one before. */
    if (timeline->count >= 2 &&
        points[timeline->count - 1].milliseconds - points[timeline->count - 2].milliseconds <
            timeline->spacing)
        timeline->count--;
    if (timeline->count == MOST_POINTS) {
        /* Of each pair the higher stays, since peaks are what kill. */
        for (size_t index = 1; index < MOST_POINTS / 2; index++)
            points[index] = points[2 * index + (points[2 * index + 1].rss > points[2 * index].rss)];
        timeline->count = MOST_POINTS / 2;
        timeline->spacing = points[timeline->count - 1].milliseconds / (MOST_POINTS / 2);
    }
    hs_vec_push(timeline, (struct hs_timeline_point){(int64_t)(seconds * MILLISECONDS), rss});
}

void hs_timeline_deinit(struct hs_timeline *timeline)
{
    hs_vec_deinit(timeline);
}

void hs_timeline_encode(const struct hs_timeline *timeline, struct hs_text *note)
{
    const uint64_t version = VERSION_NUMBER;
    if (timeline->count < 2)
        return;
    hs_text_append_bytes(note, &version, sizeof(version));
    hs_text_append_bytes(note, timeline->items, timeline->count * sizeof(*timeline->items));
}

void hs_timeline_decode(const void *note, size_t size, struct hs_report *report)
{
    uint64_t version = 0;
    struct hs_timeline_point point = {0};
    if (size < sizeof(version) || size > sizeof(version) + MOST_POINTS * sizeof(point))
        return;
    memcpy(&version, note, sizeof(version));
    if (version != VERSION_NUMBER || (size - sizeof(version)) % sizeof(point))
        return;
    HS_AUTO_VEC HS_VEC(struct hs_sample) samples = {0};
    for (size_t offset = sizeof(version); offset < size; offset += sizeof(point)) {
        int64_t earlier = point.milliseconds;
        memcpy(&point, (const char *)note + offset, sizeof(point));
        if (point.milliseconds < earlier || point.rss < 0)
            return;
        hs_vec_push(&samples, (struct hs_sample){(double)point.milliseconds / MILLISECONDS, point.rss,
                                                 HS_UNKNOWN, HS_UNKNOWN});
    }
    hs_list_copy(&report->arena, &report->timeline, &samples);
}
