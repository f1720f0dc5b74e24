/*
 * cuda-driver PID COUNT: stops a process so many times, wherever it happens to be, and reads its first
 * device's allocator at each stop. Unlike heapscope it never waits for the allocator's lock.
 */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "allocator/cuda/cuda.h"
#include "capture/snapshot/pause.h"
#include "target/live.h"
#include "target/live/source.h"

static void require(struct hs_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", error->message);
    exit(EXIT_FAILURE);
}

static void look(struct hs_target *target)
{
    static const char *const outcomes[] = {"read", "busy", "unreadable"};
    HS_CLEANUP(hs_pause_deinit)
    struct hs_pause pause = {.orders = {.pid = target->process.pid, .most_seconds = 60}};
    HS_CLEANUP(hs_cuda_deinit) struct hs_cuda cuda;
    require(hs_pause_begin(&pause));
    hs_live_forget(target->state);
    hs_cuda_init(&cuda, target);
    require(hs_pause_end(&pause));
    const struct hs_cuda_device *device = cuda.devices.items;
    struct hs_cuda_figures figures = device ? device->figures : (struct hs_cuda_figures){0};
    printf("%s %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n",
           device ? outcomes[device->outcome] : "absent", figures.reserved, figures.allocated,
           figures.requested, figures.allocated + figures.pending_free);
}

int main(int count, char **arguments)
{
    struct hs_target *target = NULL;
    if (count != 3)
        return EXIT_FAILURE;
    require(hs_live_open(strtol(arguments[1], NULL, 10), &target));
    /* The readers bound their counts by what was copied, and here that is nothing. */
    hs_ranges_append(&target->copied, (struct hs_range){0, HS_GIB});
    for (long left = strtol(arguments[2], NULL, 10); left > 0; left--) {
        look(target);
        usleep(1000);
    }
    hs_target_destroy(target);
    return EXIT_SUCCESS;
}
