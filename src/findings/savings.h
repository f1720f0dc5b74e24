/*
 * Estimates what would lower the memory of a training step. tests/findings/test_savings.py holds each
 * estimate to within 15% of what making the change really saves.
 */
#pragma once

#include "analysis/layers/model_memory.h"

/* Fills report->model_memory->savings, once the findings are made. */
void hs_savings_estimate(struct hs_report *report);
/* By how much checkpointing step->blocks would lower the most activations that are live at once. */
int64_t hs_saving_by_checkpoint(const struct hs_step_memory *step);
