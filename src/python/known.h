/* The C types whose references are known without a scan. A new container is one more row in known.c. */
#pragma once

#include "python/cursor.h"

/* Gives the runtime the table of known types, and looks up their symbols. */
void hs_py_find_known_types(struct hs_target *target, struct hs_py_runtime *runtime);
