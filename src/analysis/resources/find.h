/* Finds the Python object that stands for each open file, child process and thread. */
#pragma once

struct hs_heap;

/* Fills heap->resources, once the walk is complete. */
void hs_resources_find(struct hs_heap *heap);
