/* Tells a trend from a swing in one figure, over a few looks. */
#pragma once

#include "base/common.h"

struct hs_trend {
    int64_t change; /* from the first look to the last; of the low points, if the figure swings */
    bool rises;     /* it never fell, and it rose both early and late */
    bool climbs;    /* it gained a fair share both early and late, and any dip was small beside that */
    bool swings;    /* it both rose and fell */
};

/* `count` is at least 2. With just 2, any increase is a rise, and the caller needs other evidence. */
struct hs_trend hs_trend_of(const int64_t *values, size_t count);
