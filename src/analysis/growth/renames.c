#include "analysis/growth/renames.h"

#include <string.h>

#include "base/text.h"

#define LEAST_MOVED_BYTES (128 * (int64_t)HS_KIB)
enum {
    MOST_PATTERNS = 64
};

/* The paths of one look that may stand for others. */
struct covers {
    const struct hs_path_totals *totals;
    const char *patterns[MOST_PATTERNS];
    size_t pattern_count;
};

static struct covers covers_in(const struct hs_path_totals *totals)
{
    struct covers covers = {.totals = totals};
    hs_vec_each (total, &totals->totals)
        if (covers.pattern_count < MOST_PATTERNS && strchr(total->first->path, '*'))
            covers.patterns[covers.pattern_count++] = total->first->path;
    return covers;
}

/* A star stands for any text. The first of several calls has no number, so `#*` may stand for none. */
static bool fits(const char *pattern, const char *path)
{
    const char *star = NULL;
    const char *resume = NULL;
    while (*path) {
        pattern += hs_starts_with(pattern, "#*");
        if (*pattern == '*') {
            star = ++pattern;
            resume = path;
        } else if (*pattern == *path) {
            pattern++;
            path++;
        } else if (star) {
            pattern = star;
            path = ++resume;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

/* A pattern that `path` fits, else the longest path that it goes on from, else NULL. */
static const struct hs_path_total *find_cover(const struct covers *covers, const char *path)
{
    for (size_t index = 0; index < covers->pattern_count; index++)
        if (fits(covers->patterns[index], path))
            return hs_path_total(covers->totals, covers->patterns[index]);
    HS_AUTO_FREE char *start = hs_strdup(path);
    const struct hs_path_total *cover = NULL;
    for (size_t length = start ? strlen(start) : 0; length-- > 0 && !cover;) {
        if (start[length] != '.' && start[length] != '[')
            continue;
        start[length] = '\0';
        cover = hs_path_total(covers->totals, start);
    }
    return cover;
}

static void move(int64_t *from, int64_t *to, int64_t amount)
{
    *from -= amount;
    *to += amount;
}

static void move_all(const struct hs_path_totals *totals, struct hs_path_total *from,
                     struct hs_path_total *to)
{
    for (size_t device = 0; device < totals->report->devices.count; device++)
        move(&from->device_bytes[device], &to->device_bytes[device], from->device_bytes[device]);
    move(&from->tensor_bytes, &to->tensor_bytes, from->tensor_bytes);
    move(&from->graph_nodes, &to->graph_nodes, from->graph_nodes);
    move(&from->host_bytes, &to->host_bytes, from->host_bytes);
    move(&from->tensors, &to->tensors, from->tensors);
}

/* Rows that have gone, into a new row that sums them up. */
static void follow_merges(struct hs_path_totals *older, const struct hs_path_totals *newer)
{
    struct covers covers = covers_in(newer);
    size_t own = older->totals.count;
    for (size_t index = 0; index < own; index++) {
        const char *path = older->totals.items[index].first->path;
        const struct hs_path_total *cover = hs_path_total(newer, path) ? NULL : find_cover(&covers, path);
        struct hs_path_total *merged = cover ? hs_path_total_insert(older, cover->first) : NULL;
        if (merged && merged >= older->totals.items + own)
            move_all(older, &older->totals.items[index], merged);
    }
}

/* A new row's share of what the row above it has lost. `claimed` is the sum of those that still await one. */
static int64_t share_of(int64_t own, int64_t *claimed, int64_t lost)
{
    int64_t all = *claimed;
    *claimed -= own;
    if (lost <= 0 || own <= 0)
        return 0;
    return lost >= all ? own : (int64_t)((double)lost * ((double)own / (double)all));
}

struct split {
    struct hs_path_total *from, *to;         /* in the older look */
    const struct hs_path_total *part, *rest; /* in the newer; `rest` is what stayed under the old path */
    struct hs_path_total *claims;
};

static void split_off(const struct hs_path_totals *older, const struct hs_path_totals *newer,
                      struct split split)
{
    struct hs_path_total *from = split.from;
    struct hs_path_total rest = split.rest ? *split.rest : (struct hs_path_total){0};
    for (size_t device = 0; device < older->report->devices.count; device++) {
        const char *name = older->report->devices.items[device];
        int64_t bytes =
            share_of(hs_path_device_bytes(newer, split.part, name), &split.claims->device_bytes[device],
                     from->device_bytes[device] - hs_path_device_bytes(newer, split.rest, name));
        move(&from->device_bytes[device], &split.to->device_bytes[device], bytes);
        move(&from->tensor_bytes, &split.to->tensor_bytes, bytes);
    }
    move(&from->graph_nodes, &split.to->graph_nodes,
         share_of(split.part->graph_nodes, &split.claims->graph_nodes, from->graph_nodes - rest.graph_nodes));
    move(&from->host_bytes, &split.to->host_bytes,
         share_of(split.part->host_bytes, &split.claims->host_bytes, from->host_bytes - rest.host_bytes));
    move(&from->tensors, &split.to->tensors,
         share_of(split.part->tensors, &split.claims->tensors, from->tensors - rest.tensors));
}

/* A smaller loss is no sign of a new name: small variables count under their object until they have a row. */
static bool has_lost_much(const struct hs_path_total *before, const struct hs_path_total *after)
{
    return hs_path_bytes(before) - (after ? hs_path_bytes(after) : 0) >= LEAST_MOVED_BYTES;
}

struct claim {
    const struct hs_path_total *part;
    const struct hs_holder *cover;
};

/* New rows, out of a row that has shrunk or gone. */
static const char *follow_splits(struct hs_path_totals *older, const struct hs_path_totals *newer)
{
    struct covers covers = covers_in(older);
    HS_CLEANUP(hs_path_totals_deinit) struct hs_path_totals sums = {.report = older->report};
    HS_AUTO_VEC HS_VEC(struct claim) claims = {0};
    const char *shared_out = NULL;
    hs_vec_each (part, &newer->totals) {
        const struct hs_path_total *cover =
            hs_path_total(older, part->first->path) ? NULL : find_cover(&covers, part->first->path);
        if (!cover || !has_lost_much(cover, hs_path_total(newer, cover->first->path)))
            continue;
        struct hs_path_total *sum = hs_path_total_insert(&sums, cover->first);
        if (!sum || !hs_vec_push(&claims, (struct claim){part, cover->first}))
            return NULL;
        if (HS_MIN(hs_path_bytes(sum), hs_path_bytes(part)) >= LEAST_MOVED_BYTES)
            shared_out = cover->first->path;
        for (size_t device = 0; device < older->report->devices.count; device++)
            sum->device_bytes[device] +=
                hs_path_device_bytes(newer, part, older->report->devices.items[device]);
        sum->tensor_bytes += part->tensor_bytes;
        sum->graph_nodes += part->graph_nodes;
        sum->host_bytes += part->host_bytes;
        sum->tensors += part->tensors;
    }
    hs_vec_each (claim, &claims) {
        /* The others are there already, so only this insertion can move the totals. */
        struct hs_path_total *to = hs_path_total_insert(older, claim->part->first);
        if (to)
            split_off(older, newer,
                      (struct split){hs_path_total_insert(older, claim->cover), to, claim->part,
                                     hs_path_total(newer, claim->cover->path),
                                     hs_path_total_insert(&sums, claim->cover)});
    }
    return shared_out;
}

const char *hs_follow_renames(struct hs_path_totals *older, const struct hs_path_totals *newer)
{
    follow_merges(older, newer);
    return follow_splits(older, newer);
}
