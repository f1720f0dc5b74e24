/*
 * All of heapscope's own memory.
 *
 * Large blocks are mapped: on huge pages while the budget lasts, from unlinked files in the spool folder
 * after that. So --max-memory needs no care from callers.
 *
 * An allocation can fail, and a caller must then not crash or leak. It need not report the failure: every
 * one is counted, and whoever hands a result to the user compares hs_alloc_failures() before and after,
 * and gives an error in place of a result that may lack something. Safe to call from any thread.
 */
#pragma once

#include "base/common.h"

/* Blocks of at least this size start on a page boundary. */
#define HS_ALLOC_LARGE (256 * HS_KIB)

/* `count` zeroed items, or NULL. */
void *hs_alloc(size_t count, size_t size) HS_MUST_CHECK;
/*
 * The same for an array that will be filled. Its pages are faulted in on all cores: the first touch of a page
 * costs more than filling it, and many times more in a virtual machine whose host takes free pages back.
 */
void *hs_alloc_faulted(size_t count, size_t size) HS_MUST_CHECK;
/* Faults in the first `size` bytes of a block that holds nothing yet. */
void hs_fault_in(void *block, size_t size);
/* Like realloc: the added part is not zeroed, and on failure `block` stays valid. */
void *hs_resize(void *block, size_t count, size_t size) HS_MUST_CHECK;
void hs_free(void *block);
char *hs_strdup(const char *string) HS_MUST_CHECK;
char *hs_format(const char *format, ...) HS_PRINTF(1, 2) HS_MUST_CHECK;

/*
 * A large block between two uses, which saves faulting it in again. Meanwhile the kernel counts its pages as
 * free, and takes them back as soon as memory is short. A zeroed one is empty.
 */
struct hs_spare_block {
    void *block;
};

/* Like hs_free, but the block may become the spare one. */
void hs_spare_block_give(struct hs_spare_block *spare, void *block);
/* `size` bytes, which are not zeroed, or NULL. */
void *hs_spare_block_take(struct hs_spare_block *spare, size_t size) HS_MUST_CHECK;
void hs_spare_block_deinit(struct hs_spare_block *spare);

static inline void hs_free_at(void *pointer_to_block)
{
    hs_free(*(void **)pointer_to_block);
}
#define HS_AUTO_FREE HS_CLEANUP(hs_free_at)

/* Keeps anonymous memory under `bytes`; 0 lifts the limit. `spool_folder` is borrowed. */
void hs_alloc_set_budget(uint64_t bytes, const char *spool_folder);
/* Sets a default budget, unless hs_alloc_set_budget set one. With no folder, allocations over it fail. */
void hs_alloc_set_default_budget(uint64_t bytes, const char *spool_folder);
/* TMPDIR, else /var/tmp, which unlike /tmp is seldom kept in RAM. */
const char *hs_spool_folder(void);
uint64_t hs_alloc_failures(void);
/* Fault injection: the `n`th allocation from now fails; 0 turns it off. */
void hs_alloc_fail_nth(uint64_t n);
