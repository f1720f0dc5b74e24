/*
 * glibc's malloc, from 2.17 on, read without debug symbols.
 *
 * The main arena is found in libc's data by the shape of its bins, and the others from it. Then every heap
 * is walked chunk by chunk. That needs only each chunk's header and links, the whole of chunks under 1 KiB,
 * and libc's data.
 */
#pragma once

#include "allocator/allocator.h"

/* The name is NULL if it was not found. `is_in_use` tells whether it has enough memory to be the malloc. */
struct hs_allocator hs_glibc_detect(struct hs_target *target, bool *is_in_use);
