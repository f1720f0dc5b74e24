#include "graph/expand.h"

#include <pthread.h>

#include "base/parallel.h"
#include "graph/draft.h"

#define STAGE "walking the heap"

enum {
    /* The batches that may be out at once. The graph depends on this, so it is the same on every machine. */
    WINDOW = 48,
    ITEMS_PER_PART = 1 << 11,
    NODES_PER_TICK = 1 << 14,
    BATCHES_PER_TICK = 1 << 6,
};

struct slot {
    struct hs_batch batch;
    struct hs_draft *draft; /* once it is filled */
};

/* Batches are counted from the start of the walk, and lie in a ring. */
struct walk {
    struct hs_graph *graph;
    const struct hs_progress *progress;
    struct hs_error *error;
    size_t next_part;
    size_t merged;

    pthread_mutex_t lock; /* for all that follows, and each slot's `draft` */
    pthread_cond_t has_batch, has_draft;
    size_t made, taken;
    bool is_over;
    struct hs_draft *spare[WINDOW]; /* the last is the likeliest to be in a cache */
    size_t spare_count;
    struct hs_draft drafts[WINDOW];
    struct slot slots[WINDOW];
};

struct hs_graph *hs_graph_add_desk(struct hs_graph *graph)
{
    struct hs_graph *desk = hs_arena_alloc(&graph->arena, 1, sizeof(*desk));
    hs_node *recent = hs_arena_alloc(&graph->arena, HS_RECENT_NODES, sizeof(*recent));
    if (!desk || !recent || !hs_vec_push(&graph->desks, desk))
        return NULL;
    *desk = (struct hs_graph){.index = graph->index, .is_draft = true, .recent = recent};
    return desk;
}

static void add_to_batch(struct hs_graph *graph, hs_node node, struct hs_batch *batch)
{
    graph->nodes.items[node].is_expanded = true;
    batch->nodes[batch->count] = node;
    batch->infos[batch->count++] = graph->nodes.items[node];
}

static void take_part(struct walk *walk, struct hs_batch *batch)
{
    struct hs_part *rest = &walk->graph->parts.items[walk->next_part];
    batch->part = *rest;
    batch->part.count = HS_MIN(rest->count, ITEMS_PER_PART);
    rest->first += batch->part.count;
    rest->count -= batch->part.count;
    walk->next_part += !rest->count;
    add_to_batch(walk->graph, rest->node, batch);
}

static bool has_enough_for_a_batch(const struct hs_graph *graph)
{
    return graph->nodes.count - graph->expanded >= HS_BATCH_NODES;
}

/* False if too little is queued. */
static bool make_batch(struct walk *walk, struct hs_batch *batch)
{
    struct hs_graph *graph = walk->graph;
    batch->count = 0;
    batch->part.visit = NULL;
    batch->horizon = (hs_node)graph->nodes.count;
    batch->types = graph->types.items;
    batch->type_count = graph->types.count;
    batch->items_left = graph->items_left;
    if (walk->next_part < graph->parts.count)
        take_part(walk, batch);
    else if (has_enough_for_a_batch(graph))
        for (; graph->expanded < graph->nodes.count && batch->count < HS_BATCH_NODES; graph->expanded++)
            if (!graph->nodes.items[graph->expanded].is_expanded)
                add_to_batch(graph, (hs_node)graph->expanded, batch);
    return batch->count;
}

/* The lock is held before and after. */
static void fill_next(struct walk *walk, struct hs_graph *desk)
{
    struct slot *slot = &walk->slots[walk->taken++ % WINDOW];
    struct hs_draft *draft = walk->spare[--walk->spare_count];
    pthread_mutex_unlock(&walk->lock);
    hs_draft_fill(draft, &slot->batch, desk);
    pthread_mutex_lock(&walk->lock);
    slot->draft = draft;
}

static void help(void *context, size_t index, size_t worker)
{
    (void)worker;
    struct walk *walk = context;
    pthread_mutex_lock(&walk->lock);
    while (!walk->is_over) {
        if (walk->taken == walk->made) {
            pthread_cond_wait(&walk->has_batch, &walk->lock);
        } else {
            fill_next(walk, walk->graph->desks.items[index + 1]);
            pthread_cond_signal(&walk->has_draft);
        }
    }
    pthread_mutex_unlock(&walk->lock);
}

static void run_helpers(void *context)
{
    struct walk *walk = context;
    hs_parallel(walk->graph->desks.count - 1, help, walk);
}

static void hand_out(struct walk *walk)
{
    size_t made = walk->made;
    while (made - walk->merged < WINDOW && make_batch(walk, &walk->slots[made % WINDOW].batch))
        made++;
    pthread_mutex_lock(&walk->lock);
    for (; walk->made < made; walk->made++)
        pthread_cond_signal(&walk->has_batch);
    pthread_mutex_unlock(&walk->lock);
}

/* While it waits for the oldest batch, this thread fills drafts too. */
static void merge_oldest(struct walk *walk)
{
    struct slot *slot = &walk->slots[walk->merged++ % WINDOW];
    pthread_mutex_lock(&walk->lock);
    while (!slot->draft) {
        if (walk->taken < walk->made)
            fill_next(walk, walk->graph->desks.items[0]);
        else
            pthread_cond_wait(&walk->has_draft, &walk->lock);
    }
    pthread_mutex_unlock(&walk->lock);
    hs_draft_merge(slot->draft, &slot->batch, walk->graph);
    pthread_mutex_lock(&walk->lock);
    walk->spare[walk->spare_count++] = slot->draft;
    slot->draft = NULL;
    pthread_mutex_unlock(&walk->lock);
}

/* Visits the queue on this thread for as long as it is too short to share, as in a chain. */
static struct hs_error *visit_while_narrow(struct hs_graph *graph, const struct hs_progress *progress,
                                           size_t next_part)
{
    while (graph->expanded < graph->nodes.count && next_part == graph->parts.count &&
           !(graph->desks.count && has_enough_for_a_batch(graph) &&
             !graph->nodes.items[graph->expanded].is_expanded)) {
        hs_node node = (hs_node)graph->expanded++;
        if (node % NODES_PER_TICK == 0)
            HS_TRY(hs_progress_tick(progress, STAGE));
        if (!graph->nodes.items[node].is_expanded)
            hs_graph_visit(graph, node);
    }
    return NULL;
}

static struct hs_error *merge_all(struct walk *walk)
{
    struct hs_graph *graph = walk->graph;
    while (graph->expanded < graph->nodes.count || walk->next_part < graph->parts.count) {
        for (hand_out(walk); walk->merged < walk->made; hand_out(walk)) {
            if (walk->merged % BATCHES_PER_TICK == 0)
                HS_TRY(hs_progress_tick(walk->progress, STAGE));
            merge_oldest(walk);
        }
        HS_TRY(visit_while_narrow(graph, walk->progress, walk->next_part));
    }
    return NULL;
}

static void lead(void *context)
{
    struct walk *walk = context;
    walk->error = merge_all(walk);
    pthread_mutex_lock(&walk->lock);
    walk->is_over = true;
    pthread_cond_broadcast(&walk->has_batch);
    pthread_mutex_unlock(&walk->lock);
}

struct hs_error *hs_graph_expand(struct hs_graph *graph, const struct hs_progress *progress)
{
    HS_TRY(visit_while_narrow(graph, progress, 0));
    if (graph->expanded == graph->nodes.count && !graph->parts.count)
        return NULL;
    HS_AUTO_FREE struct walk *walk = hs_alloc(1, sizeof(*walk));
    if (!walk)
        return hs_error_no_memory();
    walk->graph = graph;
    walk->progress = progress;
    walk->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    walk->has_batch = walk->has_draft = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (; walk->spare_count < WINDOW; walk->spare_count++)
        walk->spare[walk->spare_count] = &walk->drafts[walk->spare_count];
    hs_parallel_pair(lead, run_helpers, walk);
    for (size_t index = 0; index < WINDOW; index++)
        hs_draft_deinit(&walk->drafts[index]);
    graph->parts.count = 0;
    return walk->error;
}
