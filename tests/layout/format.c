#include "layout/file/format.h"

#include <string.h>

#include "layout/find/shipped.h"
#include "layout/layout_private.h"
#include "support/unit.h"

#define HEAD "heapscope-layout 1\npackage p\nversion 1\nabi \nmachine x86_64\n"
#define LONG "integer 1 size=8 : long\n"

static const char sample[] =
    HEAD "alias 1 : pair_t\nstruct 1 size=24 : pair\n"
         "field 0 shape=2 bit=2 bits=3 : a\nfield 8 shape=3 : next\nfield 16 shape=2 : b\n"
         "integer 2 size=8 : long\npointer 3 size=8 element=1 : pair *\nconstant -7 : n::LOW\nend\n";

static struct hs_layout *parse(const char *text)
{
    struct hs_layout *layout;
    struct hs_error *error = hs_layout_read(text, strlen(text), "dump", &layout);
    ck_assert_msg(!error, "%s", error ? error->message : "");
    return layout;
}

static void check_refused(const char *text, const char *why)
{
    struct hs_layout *layout;
    struct hs_error *error = hs_layout_read(text, strlen(text), "dump", &layout);
    ck_assert_msg(error && !layout && strstr(error->message, why), "%.300s gave: %s", text,
                  error ? error->message : "a layout");
    hs_error_destroy(error);
}

HS_TEST(layout_format, text_survives_a_round_trip)
{
    HS_AUTO_LAYOUT struct hs_layout *layout = parse(sample);
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_layout_write_text(layout, &text);
    ck_assert_str_eq(hs_text_string(&text), sample);
    ck_assert_ptr_eq(hs_layout_shape(layout, "pair_t"), hs_layout_shape_at(layout, 0));
    ck_assert_ptr_null(hs_layout_shape(layout, "pair *"));
}

HS_TEST(layout_format, every_shipped_layout_loads_and_is_what_its_name_says)
{
    HS_AUTO_VEC hs_shipped_list all = {0};
    hs_shipped_all(&all);
    size_t total = 0;
    hs_vec_each (shipped, &all) {
        HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
        ck_assert_msg(!hs_layout_read(shipped->bytes, shipped->size, "shipped", &layout), "%s",
                      shipped->file_name);
        HS_AUTO_TEXT struct hs_text name = {0};
        hs_layout_name_append(&name, hs_layout_identity(layout));
        hs_text_append(&name, HS_LAYOUT_SUFFIX);
        ck_assert_str_eq(hs_text_string(&name), shipped->file_name);
        total += shipped->size;
    }
    ck_assert(total > 0 && total < 5000000);
}

HS_TEST(layout_format, malformed_files_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"\x7f"
         "ELF\n",
         "not text"},
        {"heapscope-layout 2\n", "format"},
        {"heapscope-layout 1\nversion 1\n", "package"},
        {HEAD LONG, "cut short"},
        {HEAD LONG "end\nmore\n", "too early"},
        {HEAD "alias 9 : x\nend\n", "too early"},
        {HEAD "alias 0 : x\nend\n", "names no shape"},
        {HEAD "integer 2 size=8\nend\n", "out of turn"},
        {HEAD "integer 1 size=-8\nend\n", "attribute"},
        {HEAD "integer 1 colour=8\nend\n", "attribute"},
        {HEAD "constant 99999999999999999999 : x\nend\n", "lacks a number"},
        {HEAD "widget 1\nend\n", "unknown word"},
        {HEAD "field 0 shape=1 : x\n" LONG "end\n", "without a struct"},
        {HEAD "integer 1 size=3\nend\n", "outside"},
        {HEAD LONG "field 0 shape=1 : x\nend\n", "outside"},
        {HEAD LONG "struct 2 size=15\nfield 8 shape=1 : x\nend\n", "outside"},
        {HEAD LONG "struct 2 size=1\nfield 0 shape=1 bit=7 bits=2 : x\nend\n", "outside"},
        {HEAD LONG "array 2 size=8 element=1 length=2\nend\n", "outside"},
        {HEAD LONG "optional 2 size=9 element=1 state=9\nend\n", "outside"},
        {HEAD "struct 1\nvector 2 size=24 element=1 state=8 capacity=16\nend\n", "missing"},
        {HEAD "struct 1 size=8\nfield 0 shape=1 base=1 : self\nend\n", "contains itself"},
        {HEAD "struct 1 size=8\nfield 0 shape=2 : x\noptional 2 size=8 element=1\nend\n", "contains itself"},
    };
    for (size_t i = 0; i < HS_COUNT(cases); i++)
        check_refused(cases[i][0], cases[i][1]);
}

HS_TEST(layout_format, a_shape_that_doubles_at_each_level_is_refused)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_text_append(&text, HEAD LONG);
    for (int level = 2; level < 40; level++)
        hs_text_printf(&text, "struct %d size=8\nfield 0 shape=%d base=1\nfield 0 shape=%d base=1\n", level,
                       level - 1, level - 1);
    hs_text_append(&text, "end\n");
    check_refused(hs_text_string(&text), "too much");
}

HS_TEST(layout_format, whatever_damage_lets_through_can_be_written_and_read_again)
{
    uint64_t seed = 7;
    unsigned accepted = 0;
    for (unsigned round = 0; round < 20000; round++) {
        char text[sizeof(sample)];
        memcpy(text, sample, sizeof(sample));
        for (unsigned edits = 1 + round % 2; edits; edits--)
            text[hs_test_random(&seed, sizeof(sample) - 1)] = "0123489 :=-\na"[hs_test_random(&seed, 13)];
        HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
        hs_error_destroy(hs_layout_read(text, sizeof(sample) - 1, "dump", &layout));
        if (!layout)
            continue;
        accepted++;
        HS_AUTO_TEXT struct hs_text again = {0};
        hs_layout_write_text(layout, &again);
        hs_layout_destroy(parse(hs_text_string(&again)));
    }
    ck_assert_uint_gt(accepted, 100);
}

HS_TEST(layout_format, borrowing_adds_only_what_is_lacking)
{
    HS_AUTO_LAYOUT struct hs_layout *lender = parse(sample);
    HS_AUTO_LAYOUT struct hs_layout *layout =
        parse(HEAD "struct 1 size=32 : pair\nconstant 1 : n::LOW\nend\n");
    hs_layout_borrow(layout, lender);
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_layout_write_text(layout, &text);
    HS_AUTO_LAYOUT struct hs_layout *merged = parse(hs_text_string(&text));
    int64_t low = 0;
    ck_assert(hs_layout_constant(merged, "n::LOW", &low) && low == 1);
    ck_assert_int_eq(hs_layout_shape(merged, "pair")->size, 32);
    ck_assert_int_eq(hs_layout_shape(merged, "long")->size, 8);
}
