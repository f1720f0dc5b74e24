/*
 * print-blocks PID|FILE: prints the bytes of each allocator in each state, the bytes that the source holds,
 * and the warnings. Then it prints the block at each address on standard input.
 */
#include <inttypes.h>
#include <stdio.h>

#include "allocator/blocks.h"
#include "capture/snapshot.h"
#include "target/core/core.h"

enum {
    DECIMAL = 10,
    LONGEST_LINE = 32,
};

static const char *const STATES[HS_BLOCK_STATE_COUNT] = {
    [HS_BLOCK_GAP] = "gap",
    [HS_BLOCK_LIVE] = "live",
    [HS_BLOCK_LIVE_MAPPED] = "live",
    [HS_BLOCK_METADATA] = "metadata",
    [HS_BLOCK_FREE] = "free",
    [HS_BLOCK_FREE_FAST] = "free",
    [HS_BLOCK_FREE_CACHED] = "cached",
    [HS_BLOCK_FREE_TOP] = "free",
    [HS_BLOCK_FREE_IN_SLAB] = "free",
    [HS_BLOCK_FREE_PAGES] = "pages",
};

static void print_totals(const struct hs_block_list *list)
{
    uint64_t totals[HS_MOST_ALLOCATORS][HS_BLOCK_STATE_COUNT] = {0};
    for (size_t block = 0; block < hs_block_count(list); block++)
        totals[hs_block_allocator(list, block) - list->allocators.items][hs_block_state(list, block)] +=
            hs_range_size(hs_block_range(list, block));
    for (size_t index = 0; index < list->allocators.count; index++)
        for (size_t state = HS_BLOCK_LIVE;
             list->allocators.items[index].reader && state < HS_BLOCK_STATE_COUNT; state++)
            printf("total\t%s\t%s\t%" PRIu64 "\n", list->allocators.items[index].name, STATES[state],
                   totals[index][state]);
}

int main(int count, char **arguments)
{
    if (count != 2)
        return 2;
    struct hs_target *target = NULL;
    int64_t pid = strtol(arguments[1], NULL, DECIMAL);
    struct hs_error *error = pid ? hs_snapshot_take(pid, &(struct hs_snapshot_options){0}, &target)
                                 : hs_core_open(arguments[1], &(struct hs_core_options){0}, &target);
    if (error) {
        (void)fprintf(stderr, "%s\n", error->message);
        hs_error_destroy(error);
        return 1;
    }
    struct hs_block_list list;
    hs_block_list_init(&list, target, &target->warnings);
    print_totals(&list);
    printf("copied\t%" PRIu64 "\n", hs_ranges_size(&target->copied));
    hs_vec_each (warning, &target->warnings)
        printf("warning\t%s\n", warning->message);
    for (char line[LONGEST_LINE]; fgets(line, sizeof(line), stdin);) {
        hs_addr address = strtoull(line, NULL, DECIMAL);
        size_t block = hs_block_find(&list, address, HS_NO_BLOCK);
        if (block == HS_NO_BLOCK)
            printf("block\tgap\t0\n");
        else
            printf("block\t%s\t%" PRIu64 "\n", STATES[hs_block_state(&list, block)],
                   hs_block_data(&list, block).end - address);
    }
    hs_block_list_deinit(&list);
    hs_target_destroy(target);
    return 0;
}
