/* The GPUs' part of the JSON report. It builds values as json_builders.h says. */
#pragma once

#include "report/json_builders.h"

/* Adds "gpus", "gpu_failure" and "pinned" to the object "memory". Only the HTML page gets the segments. */
json_t *hs_json_with_gpus(json_t *memory, const struct hs_view *view, bool with_segments);
