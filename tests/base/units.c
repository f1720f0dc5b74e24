#include "support/unit.h"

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

HS_TEST(units, durations_take_a_unit)
{
    double seconds = 0;
    ck_assert_ptr_null(hs_parse_duration("1.5m", &seconds));
    ck_assert_double_eq(seconds, 90);
    ck_assert_ptr_null(hs_parse_duration("250ms", &seconds));
    ck_assert_double_eq(seconds, 0.25);
    struct hs_error *error = hs_parse_duration("soon", &seconds);
    ck_assert(error && error->kind == HS_ERROR_USAGE);
    hs_error_destroy(error);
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
