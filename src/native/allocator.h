/* Which malloc a target uses. */
#pragma once

#include "native/malloc.h"

struct hs_allocators {
    const char *general; /* "glibc", "jemalloc", "tcmalloc", "mimalloc", "tbbmalloc", "musl"; or NULL */
    bool is_glibc;
    bool torch_has_mimalloc; /* some builds of libc10 keep CPU tensors in a mimalloc of their own */
};

struct hs_allocators hs_allocators_detect(struct hs_target *target, const struct hs_malloc_heap *glibc);
