/* The rules on GPUs and on pinned memory. findings.c lists them. */
#pragma once

#include "findings/rules.h"

/* kept.c */
void hs_rule_gpu_stale_holder(struct hs_judge *judge);
void hs_rule_gpu_results_kept(struct hs_judge *judge);

/* waste.c */
void hs_rule_gpu_other_process(struct hs_judge *judge);
void hs_rule_gpu_other_library(struct hs_judge *judge);
void hs_rule_gpu_pending_frees(struct hs_judge *judge);
void hs_rule_gpu_fragmented(struct hs_judge *judge);

/* step.c. These run after the rules on leaks and waste, whose findings they weigh. */
void hs_rule_gpu_huge_request(struct hs_judge *judge);
void hs_rule_gpu_activations(struct hs_judge *judge);
void hs_rule_gpu_model_state(struct hs_judge *judge);
void hs_rule_gpu_large_tensors(struct hs_judge *judge);

/* pinned.c */
void hs_rule_pinned_cache(struct hs_judge *judge);

/* If a GPU ran out of memory: says where, and puts the finding that says why first. The rules have all run.
 */
void hs_gpu_give_verdict(struct hs_judge *judge);
