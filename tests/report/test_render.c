#include <jansson.h>
#include <string.h>

#include "base/alloc.h"
#include "report/sample.h"
#include "support/unit.h"

#define ck_assert_has(text, part) \
    ck_assert_msg(strstr((text), (part)), "no '%s' in:\n%.1500s", (part), (text))
#define ck_assert_lacks(text, part) \
    ck_assert_msg(!strstr((text), (part)), "'%s' in:\n%.1500s", (part), (text))

#define OPTIONS(...) (&(struct hs_render_options){__VA_ARGS__})
#define TEN_ROWS OPTIONS(.top = 10)

static char *rendered(const struct hs_report *report, const struct hs_render_options *options)
{
    struct hs_text out = {0};
    ck_assert_ptr_null(hs_render(report, options, &out));
    return hs_text_take(&out);
}

static json_t *parsed(const struct hs_report *report, size_t top, const char *device)
{
    HS_AUTO_FREE char *text =
        rendered(report, OPTIONS(.format = HS_FORMAT_JSON, .top = top, .device = device));
    json_t *root = json_loads(text, 0, NULL);
    ck_assert_ptr_nonnull(root);
    return root;
}

static json_t *at(const json_t *object, const char *outer, const char *inner)
{
    return json_object_get(json_object_get(object, outer), inner);
}

HS_TEST(render, json_top_takes_the_first_of_each_measure_and_accounts_for_the_rest)
{
    struct hs_report report = hs_sample_report();
    json_auto_t *root = parsed(&report, 1, NULL);
    json_t *rows = json_object_get(root, "holders");
    ck_assert_uint_eq(json_array_size(rows), 3);
    ck_assert_int_eq(json_integer_value(at(root, "omitted", "rows")), 3);
    json_int_t host_bytes = json_integer_value(at(root, "omitted", "host_bytes"));
    for (size_t index = 0; index < json_array_size(rows); index++)
        host_bytes += json_integer_value(json_object_get(json_array_get(rows, index), "host_bytes"));
    ck_assert_int_eq(host_bytes, report.totals.host_bytes);
    ck_assert(json_is_null(at(root, "process", "rank")));
    ck_assert_ptr_null(at(json_array_get(rows, 0), "tensor_bytes", "cuda:0"));
}

HS_TEST(render, a_device_filters_is_noted_or_is_refused)
{
    struct hs_report report = hs_sample_report();
    json_auto_t *root = parsed(&report, 0, "cuda");
    ck_assert_uint_eq(json_object_size(at(root, "totals", "tensor_bytes")), 1);
    ck_assert_ptr_nonnull(json_object_get(at(root, "totals", "tensor_bytes"), "cuda:0"));

    HS_AUTO_FREE char *text = rendered(&report, OPTIONS(.device = "cuda:1"));
    ck_assert_has(text, "no tensors on cuda:1; it uses cpu, cuda:0.");
    HS_AUTO_TEXT struct hs_text out = {0};
    struct hs_error *error = hs_render(&report, OPTIONS(.device = "gpu"), &out);
    ck_assert(error && error->kind == HS_ERROR_USAGE);
    hs_error_destroy(error);
}

HS_TEST(render, a_rate_counts_only_the_chosen_device)
{
    struct hs_report report = hs_sample_report();
    json_auto_t *root = parsed(&report, 0, "cuda");
    json_t *rows = json_object_get(root, "growth");
    ck_assert_uint_eq(json_array_size(rows), 3);
    for (size_t index = 0; index < json_array_size(rows); index++)
        ck_assert(json_real_value(at(json_array_get(rows, index), "per_second", "tensor_bytes")) == 0);
    HS_AUTO_FREE char *on_gpu = rendered(&report, OPTIONS(.device = "cuda"));
    ck_assert_lacks(on_gpu, "16 MiB/s");
    HS_AUTO_FREE char *on_cpu = rendered(&report, OPTIONS(.device = "cpu"));
    ck_assert_has(on_cpu, "17 MiB/s");
}

HS_TEST(render, the_hint_names_a_file_that_can_be_pasted)
{
    struct hs_report report = hs_sample_report();
    report.process.source = "dump";
    HS_AUTO_FREE char *named = rendered(&report, OPTIONS(.file = "dumps/job-1.dump"));
    ck_assert_has(named, "heapscope show dumps/job-1.dump \"");
    static const char *const others[] = {NULL, "-", "/dev/stdin", "4242", "a b", "$(a)"};
    for (size_t index = 0; index < HS_COUNT(others); index++) {
        HS_AUTO_FREE char *text = rendered(&report, OPTIONS(.file = others[index]));
        ck_assert_has(text, "heapscope show FILE \"");
    }
}

HS_TEST(render, text_hides_noise_and_says_how_much)
{
    struct hs_report report = hs_sample_report();
    HS_AUTO_FREE char *text = rendered(&report, TEN_ROWS);
    ck_assert_lacks(text, "torch.nn.tiny");
    ck_assert_lacks(text, "re._cache");
    ck_assert_has(text, "391 KiB cpu     in 2 smaller holders");
    ck_assert_has(text, "also held by train().optimizer, train().scheduler and 1 more");
    ck_assert_lacks(text, "\033");
    HS_AUTO_FREE char *all = rendered(&report, OPTIONS(.colour = true));
    ck_assert_has(all, "torch.nn.tiny");
    ck_assert_has(all, "\033[1mTensor bytes\033[0m");
}

HS_TEST(render, text_aligns_wide_characters)
{
    struct hs_report report = hs_sample_report();
    HS_AUTO_FREE char *text = rendered(&report, TEN_ROWS);
    ck_assert_has(text, "__main__.probe.outputs['a.b']  list");
    ck_assert_has(text, "__main__.缓存                  dict");
}

HS_TEST(render, text_fits_every_terminal_and_keeps_the_name)
{
    struct hs_report report =
        hs_sample_named("__main__.trainer.callbacks[3].state.history_of_everything['validation'].losses");
    report.holders.items->type = report.holders.items->summary = "list";
    report.holders.items->also_held_by.count = report.stacks.count = report.warnings.count = 0;
    for (size_t width = 40; width <= 160; width++) {
        HS_AUTO_FREE char *text = rendered(&report, OPTIONS(.top = 10, .width = width));
        for (const char *line = text; *line; line = strchr(line, '\n') + 1)
            ck_assert_msg(strcspn(line, "\n") <= width, "too wide for %zu: %.200s", width, line);
        const char *row = strstr(strstr(text, "Graph nodes"), "400,000");
        ck_assert_has(row, "].losses");
    }
}

HS_TEST(render, a_partial_report_says_so_first)
{
    struct hs_report report = hs_sample_report();
    report.process.missing_bytes = 3 << 20;
    HS_AUTO_FREE char *text = rendered(&report, TEN_ROWS);
    ck_assert(hs_starts_with(text, "Partial report: 3.0 MiB"));
}

HS_TEST(render, text_gives_the_conclusion_and_no_stacks_for_a_living_job)
{
    struct hs_report report = hs_sample_report();
    report.process.signal = 0;
    report.conclusion = (struct hs_conclusion){.message = "It may be a cache.", .needs_more_looks = true};
    HS_AUTO_FREE char *text = rendered(&report, TEN_ROWS);
    ck_assert_has(text, "It may be a cache.");
    ck_assert_has(text, "heapscope attach 4242 --for 30s");
    ck_assert_lacks(text, "Python stacks");
}

HS_TEST(render, text_lists_excuses_only_when_asked)
{
    struct hs_report report = hs_sample_report();
    HS_AUTO_FREE char *plain = rendered(&report, TEN_ROWS);
    ck_assert_lacks(plain, "It is bounded");
    HS_AUTO_FREE char *explained = rendered(&report, OPTIONS(.explain = true));
    ck_assert_has(explained, "  train().window  (graph-kept)\n    It is bounded, and small.");
}

HS_TEST(render, a_verdict_names_the_trend_and_not_the_swing)
{
    struct hs_report report = hs_sample_report();
    HS_AUTO_TEXT struct hs_text out = {0};
    hs_render_verdict(&report, &out);
    ck_assert_has(out.items, "SIGKILL");
    ck_assert_has(out.items, "What grew most:\n  train().losses");
    ck_assert_lacks(out.items, "train().batch");
}

HS_TEST(render, a_verdict_from_two_looks_keeps_what_grew_more_than_the_trend)
{
    struct hs_report report = hs_sample_report();
    struct hs_growth growth = *report.growth;
    growth.looks = 2;
    report.growth = &growth;
    HS_AUTO_TEXT struct hs_text out = {0};
    hs_render_verdict(&report, &out);
    ck_assert_has(out.items, "What grew most:\n  train().batch");
}

HS_TEST(render, a_job_shows_its_outlier_in_full)
{
    struct hs_report ranks[] = {hs_sample_report(), hs_sample_report()};
    ranks[0].process.rank = 0;
    ranks[1].process.rank = 1;
    struct hs_job_report job = {.ranks = {(struct hs_report *[]){ranks, ranks + 1}, 2},
                                .outlier = ranks + 1,
                                .outlier_path = "train().losses",
                                .outlier_message = "Rank 1 differs."};
    HS_AUTO_TEXT struct hs_text out = {0};
    ck_assert_ptr_null(hs_render_job(&job, TEN_ROWS, &out));
    ck_assert(hs_starts_with(out.items, "Rank 1 differs."));
    ck_assert_has(out.items, "(pid 4242, rank 1)");
    ck_assert_lacks(out.items, "(pid 4242, rank 0)");
}

HS_TEST(render, hostile_names_stay_inert_and_bounded)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_text_append(&name, "</script><!--\"'\033[2J\r\xff\xc0é%n");
    hs_text_printf(&name, "%*s.", 1 << 20, "");
    struct hs_report report = hs_sample_named(name.items);
    for (enum hs_format format = HS_FORMAT_TEXT; format <= HS_FORMAT_HTML; format++) {
        HS_AUTO_FREE char *text = rendered(&report, OPTIONS(.format = format, .top = 10));
        ck_assert_uint_lt(strlen(text), name.count / 4);
        ck_assert_ptr_null(strpbrk(text, "\033\r\xff\xc0"));
        ck_assert_has(text, "é%n");
        ck_assert(format != HS_FORMAT_HTML || !(strstr(text, "</script><") || strstr(text, "<!--")));
    }
    json_decref(parsed(&report, 0, NULL));
}

HS_TEST(render, a_page_stays_small_however_many_long_names_there_are)
{
    HS_AUTO_FREE char *name = hs_alloc(1900, 1);
    memset(name, '<', 1899);
    struct hs_report report = hs_sample_named(name);
    size_t count = 50000;
    HS_AUTO_FREE struct hs_holder *rows = hs_alloc(count, sizeof(*rows));
    for (size_t index = 0; index < count; index++)
        rows[index] = report.holders.items[0];
    report.holders = (hs_holder_list){rows, count};
    HS_AUTO_FREE char *page = rendered(&report, OPTIONS(.format = HS_FORMAT_HTML));
    ck_assert_uint_lt(strlen(page), 3000000);
}

HS_TEST(render, an_empty_report_prints_in_every_format)
{
    struct hs_report *report = hs_report_create();
    for (enum hs_format format = HS_FORMAT_TEXT; format <= HS_FORMAT_PPROF; format++) {
        HS_AUTO_FREE char *text = rendered(report, OPTIONS(.format = format));
        ck_assert(*text);
        ck_assert_lacks(text, "9223372036854775808");
    }
    hs_report_destroy(report);
}

HS_TEST(render, a_failed_allocation_is_an_error_and_never_a_shorter_report)
{
    struct hs_report report = hs_sample_report();
    for (enum hs_format format = HS_FORMAT_TEXT; format <= HS_FORMAT_PPROF; format++) {
        bool has_failed = true;
        for (uint64_t nth = 1; has_failed; nth++) {
            HS_AUTO_TEXT struct hs_text out = {0};
            uint64_t failures = hs_alloc_failures();
            hs_alloc_fail_nth(nth);
            struct hs_error *error =
                hs_render(&report, OPTIONS(.format = format, .top = 10, .width = 60), &out);
            hs_alloc_fail_nth(0);
            has_failed = hs_alloc_failures() != failures;
            ck_assert(has_failed == (error != NULL));
            hs_error_destroy(error);
        }
    }
}

HS_TEST(render, a_file_name_implies_a_format)
{
    enum hs_format format = HS_FORMAT_TEXT;
    ck_assert(hs_format_of_file("out/Report.HTML", &format) && format == HS_FORMAT_HTML);
    ck_assert(hs_format_of_file("heap.pb.gz", &format) && format == HS_FORMAT_PPROF);
    ck_assert(!hs_format_of_file("html", &format));
}
