#include "analysis/timeline.h"
#include "capture/supervisor/pressure.h"
#include "support/unit.h"

#define GIB ((int64_t)HS_GIB)
#define MIB ((int64_t)HS_MIB)

static struct hs_pressure pressure_of(const char *limit)
{
    struct hs_pressure pressure;
    ck_assert_ptr_null(hs_pressure_init(&pressure, limit));
    return pressure;
}

/* In a cgroup of 10 GiB. */
static bool rings(struct hs_pressure *pressure, int64_t used, int64_t job_bytes, double now)
{
    HS_AUTO_TEXT struct hs_text reason = {0};
    hs_pressure_update(pressure, (struct hs_memory_use){.limit = 10 * GIB, .used = used, .cgroup = "/job"},
                       job_bytes, now);
    return hs_pressure_take_alarm(pressure, &reason);
}

HS_TEST(pressure, refuses_malformed_limits)
{
    const char *const limits[] = {"", "0", "8X", "-1G", "%", "0%", "101%", "nan%", "9%%", "5G%"};
    for (size_t index = 0; index < HS_COUNT(limits); index++) {
        struct hs_pressure pressure;
        struct hs_error *error = hs_pressure_init(&pressure, limits[index]);
        ck_assert_msg(error && error->kind == HS_ERROR_USAGE, "'%s' was taken", limits[index]);
        hs_error_destroy(error);
    }
}

HS_TEST(pressure, rings_a_few_times_on_the_way_to_the_limit)
{
    struct hs_pressure pressure = pressure_of(NULL);
    int count = 0;
    for (int64_t step = 1; step <= 10 * GIB / MIB; step++) {
        bool rang = rings(&pressure, step * MIB, step * MIB, (double)step / 10);
        ck_assert(count || rang == (step * MIB >= 9 * GIB));
        count += rang;
    }
    ck_assert_int_eq(count, 3);
}

HS_TEST(pressure, rings_sooner_for_a_fast_leak_and_holds_the_job)
{
    struct hs_pressure pressure = pressure_of(NULL);
    ck_assert(!rings(&pressure, 7 * GIB, 7 * GIB, 1));
    ck_assert(rings(&pressure, 17 * GIB / 2, 17 * GIB / 2, 1.05));
    ck_assert(hs_pressure_is_urgent(&pressure));
    ck_assert(!rings(&pressure, 17 * GIB / 2, 17 * GIB / 2, 100));
    ck_assert(!hs_pressure_is_urgent(&pressure));
}

HS_TEST(pressure, leaves_a_small_job_alone_when_others_fill_the_memory)
{
    struct hs_pressure pressure = pressure_of(NULL);
    ck_assert(!rings(&pressure, 10 * GIB, 100 * MIB, 1));
}

HS_TEST(pressure, holds_a_size_against_the_job_and_a_share_against_the_cgroup)
{
    struct hs_pressure size = pressure_of("2gb");
    ck_assert(!rings(&size, 6 * GIB, 2 * GIB - 1, 100));
    ck_assert(rings(&size, 6 * GIB, 2 * GIB, 200));
    ck_assert(!rings(&size, 7 * GIB, 3 * GIB, 201));
    ck_assert(rings(&size, 7 * GIB, 3 * GIB, 210));
    struct hs_pressure share = pressure_of("50%");
    ck_assert(!rings(&share, 5 * GIB - 1, GIB, 100));
    ck_assert(rings(&share, 5 * GIB, GIB, 200));
}

HS_TEST(timeline, stays_small_keeps_the_latest_and_survives_a_dump)
{
    HS_CLEANUP(hs_timeline_deinit) struct hs_timeline timeline = {0};
    HS_AUTO_TEXT struct hs_text note = {0};
    HS_AUTO_REPORT struct hs_report *report = hs_report_create();
    for (int second = 0; second <= 100000; second++)
        hs_timeline_add(&timeline, second, second * MIB);
    hs_timeline_encode(&timeline, &note);

    hs_timeline_decode(note.items, note.count - 1, report);
    ck_assert_uint_eq(report->timeline.count, 0);
    hs_timeline_decode(note.items, note.count, report);
    ck_assert(report->timeline.count >= 256 && report->timeline.count <= 512);
    ck_assert_int_eq(report->timeline.items[0].rss, 0);
    ck_assert_int_eq(hs_vec_last(&report->timeline)->rss, 100000 * MIB);
    hs_vec_each (sample, &report->timeline)
        ck_assert_int_eq(sample->rss, (int64_t)sample->seconds * MIB);
}
