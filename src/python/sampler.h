/*
 * Samples the stacks of a running process, with no pause, to tell which of a few known functions its threads
 * are in. The stacks change while they are read, so one sample can be wrong. It only ever decides when to
 * look.
 */
#pragma once

#include "python/python.h"

/* The rank of a function, below 32, and 0 if it is of no interest. It is asked once about each code object.
 */
typedef unsigned hs_call_ranker(const char *function, const char *file);

struct hs_stack_sampler;

/* `python` is on a live target, and must outlive the sampler. NULL when out of memory. */
struct hs_stack_sampler *hs_stack_sampler_create(struct hs_python *python, hs_call_ranker *rank);
void hs_stack_sampler_destroy(struct hs_stack_sampler *sampler);
/* Bit N is set if the highest rank on some thread's stack is N. 0 if no thread could be read. */
uint32_t hs_stack_sample(struct hs_stack_sampler *sampler);
