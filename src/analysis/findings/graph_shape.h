/* The shape of the autograd nodes that one holder keeps: many graphs or one, and of one step or of many. */
#pragma once

#include "analysis/findings/rules.h"

struct hs_graph_shape {
    int64_t heads; /* nodes that no other of these nodes leads to: one for each separate graph */
    hs_node oldest_head, newest_head;
    int64_t saved, freed;    /* saved tensors still kept, and released by a backward pass */
    int64_t parameter_uses;  /* the most times that one leaf is used */
    int64_t weight_versions; /* distinct versions of saved tensors: each optimizer step makes a new one */
    uint64_t oldest, newest; /* sequence numbers, which count the nodes that a thread has ever made */
    uint64_t oldest_head_number;
    int64_t combined_heads; /* those that another holder's graph goes on from, as a loss made of them does */
};

struct hs_graph_shape hs_graph_shape_of(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect);
/* The outputs of one unrolled sequence are not separate: a later one leads to most of an earlier one's nodes.
 */
bool hs_graphs_are_separate(const struct hs_heap *heap, hs_node older, hs_node newer);
/* Whether all of `head`'s history comes from one parameter, and at most one more leaf that it started as. */
bool hs_follows_one_parameter(const struct hs_heap *heap, hs_node head);
/* Whether `head` picks one probability out of many, or takes a logarithm, as a policy's log_prob() ends. */
bool hs_is_log_probability(const struct hs_heap *heap, hs_node head);
/* If `head` ends a running sum of separate graphs, the number of its terms; else 0. */
int64_t hs_count_separate_terms(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect,
                                hs_node head);
