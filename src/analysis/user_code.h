/* Tells the user's own code from installed libraries. */
#pragma once

#include "python/python.h"

/* Whether `file`, which may be NULL, is the user's own and not installed. */
bool hs_is_users_file(const char *file);
/*
 * Makes roots of the user's suspended coroutines, so that a task's variable is named worker().results and not
 * after the timer or future that it waits for. If one function has many coroutines, their number is the leak,
 * so they stay with the container that holds them. Call it after the walk and before the roots are settled.
 */
void hs_root_coroutines(struct hs_graph *graph, struct hs_python *python);
