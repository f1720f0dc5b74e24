#include "support/unit.h"

#include <string.h>

#include "base/similar.h"
#include "base/units.h"

HS_TEST(units, sizes_are_read_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t bytes; /* 0 if it must be refused */
    } cases[] = {{"8G", 8 * HS_GIB},
                 {"8GiB", 8 * HS_GIB},
                 {"8gb", 8 * HS_GIB},
                 {"8Gi", 8 * HS_GIB},
                 {"512M", 512 * HS_MIB},
                 {"1.5 g", 1536 * HS_MIB},
                 {"4096", 4096},
                 {" +8 Gigabytes\r\n", 8 * HS_GIB},
                 {"8\xc2\xa0GB", 8 * HS_GIB},
                 {"8G 1M", 0},
                 {"", 0},
                 {"G", 0},
                 {"-1G", 0},
                 {"0", 0},
                 {"1,5G", 0},
                 {"8Gx", 0},
                 {"1e9", 0},
                 {"99999999999999P", 0}};
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        uint64_t bytes = 0;
        struct hs_error *error = hs_parse_size(cases[index].text, &bytes);
        ck_assert_msg(bytes == cases[index].bytes && !error == !!bytes, "%s", cases[index].text);
        hs_error_destroy(error);
    }
}

HS_TEST(units, durations_are_read_as_people_type_them)
{
    static const struct {
        const char *text;
        double seconds;
    } cases[] = {{"1.5m", 90}, {"250ms", 0.25},    {"7", 7},      {"1m30s", 90}, {"1h 30 min\r", 5400},
                 {"0m5s", 5},  {"2 Minutes", 120}, {"1d", 86400}, {"1:30", 90},  {"01:00:05", 3605}};
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        double seconds = 0;
        ck_assert_msg(!hs_parse_duration(cases[index].text, &seconds), "%s", cases[index].text);
        ck_assert_double_eq(seconds, cases[index].seconds);
    }
}

HS_TEST(units, shares_may_have_spaces)
{
    double share = 0;
    ck_assert_ptr_null(hs_parse_share(" 12.5 % ", &share));
    ck_assert_double_eq(share, 0.125);
}

HS_TEST(units, a_refusal_names_its_cause)
{
    double number = 0;
    uint64_t bytes = 0;
    const struct {
        struct hs_error *error;
        const char *cause;
    } cases[] = {{hs_parse_share("150%", &number), "at most 100%"},
                 {hs_parse_share("0%", &number), "above 0%"},
                 {hs_parse_share("12,5%", &number), "comma"},
                 {hs_parse_size("50%", &bytes), "share"},
                 {hs_parse_size("-1G", &bytes), "negative"},
                 {hs_parse_size("8Q", &bytes), "unit is unknown"},
                 {hs_parse_size("9999999P", &bytes), "too large"},
                 {hs_parse_duration("1m30", &number), "needs a unit"},
                 {hs_parse_duration("0s", &number), "zero"},
                 {hs_parse_duration("1:75", &number), "not a duration"},
                 {hs_parse_duration("soon", &number), "not a duration"},
                 {hs_parse_duration("", &number), "not a duration"}};
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        const struct hs_error *error = cases[index].error;
        ck_assert_msg(error && error->kind == HS_ERROR_USAGE && strstr(error->message, cases[index].cause),
                      "%s", cases[index].cause);
        hs_error_destroy(cases[index].error);
    }
}

HS_TEST(units, labels_are_short)
{
    const struct {
        struct hs_label label;
        const char *expected;
    } cases[] = {{hs_bytes_label(12), "12 B"},
                 {hs_bytes_label(4195504000), "3.9 GiB"},
                 {hs_bytes_label(-316000000), "-301 MiB"},
                 {hs_count_label(400012), "400,012"},
                 {hs_count_label(-100), "-100"},
                 {hs_count_label(INT64_MIN), "-9,223,372,036,854,775,808"},
                 {hs_duration_label(0.19), "0.19 s"},
                 {hs_duration_label(600), "10 min"}};
    for (size_t index = 0; index < HS_COUNT(cases); index++)
        ck_assert_str_eq(cases[index].label.text, cases[index].expected);
}

HS_TEST(units, edit_distance_counts_typos)
{
    ck_assert_uint_eq(hs_edit_distance("attach", "atach"), 1);
    ck_assert_uint_eq(hs_edit_distance("kitten", "sitting"), 3);
    ck_assert_uint_eq(hs_edit_distance("", "abc"), 3);
}
