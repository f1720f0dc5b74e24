/* What every format shares: which devices and rows the options choose, and what the other rows hold. */
#pragma once

#include "analysis/report.h"
#include "base/text.h"
#include "base/vec.h"
#include "report/options.h"

/* The most characters that any format prints of one string. */
#define HS_STRING_MOST 2000

struct hs_view {
    const struct hs_report *report;
    const struct hs_render_options *options;
};

/* Measures are numbered: one for each device's tensor bytes, in the report's order, and then these two. */
size_t hs_graph_measure(const struct hs_view *view);
size_t hs_host_measure(const struct hs_view *view);
/* 0 for a figure that is unknown, or on a device that the options leave out. */
int64_t hs_view_amount(const struct hs_view *view, const struct hs_usage *usage, size_t measure);
int64_t hs_view_tensor_bytes(const struct hs_view *view, const struct hs_usage *usage);
/* Tensor bytes and host bytes together. */
int64_t hs_view_bytes(const struct hs_view *view, const struct hs_usage *usage);
/* The tensor bytes that a row of the growth gains each second, on the devices that the options choose. */
double hs_view_tensor_rate(const struct hs_view *view, const struct hs_holder *change);

bool hs_view_shows_device(const struct hs_view *view, const char *device);
/* True if the options ask for a device on which the process has nothing. */
bool hs_view_misses_device(const struct hs_view *view);
/* A sentence that says so, and names the devices that it does use. */
void hs_view_explain_missed_device(const struct hs_view *view, struct hs_text *out);

struct hs_ranked {
    const struct hs_holder *row;
    int64_t amount;
};
typedef HS_VEC(struct hs_ranked) hs_ranking;

/* Appends the rows that have any of `measure`, largest first. A fall counts by its size. */
void hs_view_rank(const struct hs_view *view, const hs_holder_list *rows, size_t measure,
                  hs_ranking *ranking);
/* Appends the top rows of all measures, each once, with their bytes as the amount and the most first. */
void hs_view_choose(const struct hs_view *view, const hs_holder_list *rows, hs_ranking *chosen);

/* "SIGKILL", or NULL for a signal that does not end jobs. */
const char *hs_signal_name(int signal);
