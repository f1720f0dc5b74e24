#include "support/unit.h"

#include "analysis/growth/trend.h"

HS_TEST(trend, only_a_rise_that_holds_is_a_trend)
{
    static const struct {
        int64_t values[8];
        bool rises;
        int64_t change;
    } cases[] = {
        {{1, 2, 3, 4, 5, 6, 7, 8}, true, 7},          /* a leak */
        {{1, 1, 2, 2, 2, 3, 3, 4}, true, 3},          /* a leak with slow steps */
        {{1, 2, 3, 4, 4, 4, 4, 4}, false, 3},         /* a queue that fills up */
        {{0, 0, 0, 0, 0, 0, 5, 9}, false, 9},         /* a forward pass at the end */
        {{0, 900, 0, 400, 0, 700, 0, 800}, false, 0}, /* steps */
        {{10, 900, 30, 400, 50, 700, 70, 800}, false, 40},
    };
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        struct hs_trend trend = hs_trend_of(cases[index].values, 8);
        ck_assert_msg(trend.rises == cases[index].rises && trend.change == cases[index].change, "case %zu",
                      index);
    }
}

HS_TEST(trend, a_climb_may_dip_but_may_not_flatten)
{
    ck_assert(hs_trend_of((int64_t[]){100, 130, 128, 170, 200}, 5).climbs);
    ck_assert(!hs_trend_of((int64_t[]){100, 180, 195, 199, 200}, 5).climbs);
    ck_assert(!hs_trend_of((int64_t[]){100, 101, 102, 103, 200}, 5).climbs);
    ck_assert(!hs_trend_of((int64_t[]){100, 170, 130, 180, 200}, 5).climbs);
    ck_assert(!hs_trend_of((int64_t[]){100, 200}, 2).climbs);
}
