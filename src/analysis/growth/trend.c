#include "analysis/growth/trend.h"

/* One jump is a phase or a warm-up, and two may be a step's forward and backward. */
enum {
    FEWEST_RISES = 3,
    LEAST_SHARE_OF_A_HALF = 5, /* a warm-up has flattened when a half gains under a fifth of the whole */
    DEEPEST_DIP = 10,          /* a fall of a tenth of the whole gain is noise */
    LEAST_SHARE_OF_A_RISE = 4  /* a rise counts if it is a quarter of the mean one */
};

static int64_t lowest(const int64_t *values, size_t count)
{
    int64_t least = values[0];
    for (size_t index = 1; index < count; index++)
        least = HS_MIN(least, values[index]);
    return least;
}

static bool climbs(const int64_t *values, size_t count)
{
    size_t intervals = count - 1;
    size_t half = intervals / 2;
    int64_t gain = values[intervals] - values[0];
    size_t rises = 0;
    for (size_t index = 0; index < intervals; index++) {
        int64_t step = values[index + 1] - values[index];
        if (step < -gain / DEEPEST_DIP)
            return false;
        rises += step > gain / (int64_t)intervals / LEAST_SHARE_OF_A_RISE;
    }
    return gain > 0 && rises >= FEWEST_RISES && values[half] - values[0] >= gain / LEAST_SHARE_OF_A_HALF &&
           values[intervals] - values[intervals - half] >= gain / LEAST_SHARE_OF_A_HALF;
}

struct hs_trend hs_trend_of(const int64_t *values, size_t count)
{
    size_t intervals = count - 1;
    size_t rises = 0;
    size_t falls = 0;
    for (size_t index = 0; index < intervals; index++) {
        rises += values[index + 1] > values[index];
        falls += values[index + 1] < values[index];
    }
    size_t half = HS_MAX(intervals / 2, 1);
    struct hs_trend trend = {.change = values[intervals] - values[0], .swings = rises && falls};
    trend.rises = !falls && rises >= HS_MIN(intervals, FEWEST_RISES) && values[half] > values[0] &&
                  values[intervals] > values[intervals - half];
    trend.climbs = climbs(values, count);
    if (trend.swings && !trend.climbs) {
        int64_t floor_change = lowest(values + count - count / 2, count / 2) - lowest(values, count / 2);
        bool agrees = (floor_change > 0) == (trend.change > 0);
        trend.change = !agrees            ? 0
                       : floor_change > 0 ? HS_MIN(floor_change, trend.change)
                                          : HS_MAX(floor_change, trend.change);
    }
    return trend;
}
