/*
 * The allocators' readers alone, over damaged dumps of processes with each malloc. FUZZ_DUMPS lists those,
 * like PATH. An input is the number of a dump, in the room of one patch, and then patches.
 */
#include <stdio.h>

#include "allocator/blocks.h"
#include "fuzz/support/patches.h"

static HS_VEC(struct fuzz_patcher *) dumps;

/* Gives the number of live blocks. */
static size_t read_blocks(struct hs_target *target)
{
    HS_CLEANUP(hs_block_list_deinit) struct hs_block_list list;
    hs_block_list_init(&list, target, &target->warnings);
    size_t live = 0;
    for (size_t block = 0; block < hs_block_count(&list); block++) {
        struct hs_range range = hs_block_range(&list, block);
        bool is_gap = hs_block_state(&list, block) == HS_BLOCK_GAP;
        FUZZ_REQUIRE(range.start < range.end && hs_block_state(&list, block) < HS_BLOCK_STATE_COUNT);
        FUZZ_REQUIRE(hs_block_find(&list, range.end - 1, HS_NO_BLOCK) == (is_gap ? HS_NO_BLOCK : block));
        FUZZ_REQUIRE(is_gap || hs_block_allocator(&list, block)->reader);
        live += hs_block_is_live(&list, block);
    }
    HS_AUTO_VEC hs_ranges free_ranges = {0};
    struct hs_heap_view view = {&target->memory, &target->mappings, &target->copied};
    hs_allocators_free_ranges(hs_allocators_of(target), &view, HS_KIB, &free_ranges, &free_ranges);
    hs_vec_each (warning, &target->warnings)
        fuzz_require_inert(warning->message);
    return live;
}

static void add_dump(const char *path)
{
    struct fuzz_patcher *dump = hs_alloc(1, sizeof(*dump));
    struct hs_target *target = NULL;
    FUZZ_REQUIRE(dump && hs_vec_push(&dumps, dump));
    fuzz_subject_init(&dump->subject, path);
    fuzz_require_success(fuzz_subject_open(&dump->subject, &target));
    fuzz_reads.recorder = &dump->reads;
    size_t live = read_blocks(target);
    fuzz_reads.recorder = NULL;
    FUZZ_REQUIRE(live && !target->warnings.count);
    hs_target_destroy(target);
    (void)fprintf(stderr, "%s: %zu live blocks, %llu reads at %zu sites\n", path, live,
                  (unsigned long long)dump->reads.events, dump->reads.count);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    (void)arguments;
    FUZZ_REQUIRE(getenv("FUZZ_DUMPS"));
    HS_AUTO_FREE char *paths = hs_strdup(getenv("FUZZ_DUMPS"));
    for (char *rest = paths; rest;)
        add_dump(strsep(&rest, ":"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct fuzz_patch patches[UINT8_MAX];
    if (size < sizeof(*patches) || size > sizeof(patches))
        return 0;
    memcpy(patches, bytes, size);
    size_t count = size / sizeof(*patches);
    struct fuzz_patcher *dump = dumps.items[bytes[0] % dumps.count];
    for (size_t index = 1; index < count; index++)
        fuzz_patch_file(dump, patches[index]);
    struct hs_target *target = NULL;
    if (!fuzz_is_refused(fuzz_subject_open(&dump->subject, &target))) {
        for (size_t index = 1; index < count; index++)
            fuzz_patch_target(dump, patches[index], target);
        read_blocks(target);
    }
    hs_target_destroy(target);
    fuzz_patches_undo(dump);
    return 0;
}
