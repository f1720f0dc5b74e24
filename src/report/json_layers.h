/* The JSON report's `layers`, `model_memory` and `peak`. */
#pragma once

#include <jansson.h>

#include "report/view.h"

/* Adds them to `object`, as the builders of json_builders.h do. The page also gets the layers as trees. */
json_t *hs_json_with_layers(const struct hs_view *view, json_t *object, bool for_page);
