#include "allocator/cuda/history.h"

#include "allocator/cuda/containers.h"

enum {
    LARGEST_ENTRY = 320,
    SMALLEST_BLOCK = 512,
    DEEPEST_TRACEBACK = 200,
};

/* How every release's TraceEntry starts. Each adds more fields at the end. */
struct entry {
    uint32_t action;
    hs_addr address;
    hs_addr traceback, traceback_owner;
    uint64_t stream, size;
};

/* NULL for a number that is no action. Expandable segments put two actions in the middle of the list. */
static const char *name_action(const struct hs_cuda_device *device, uint64_t action)
{
    static const char *const names[] = {"alloc",        "free_requested", "free_completed", "segment_alloc",
                                        "segment_free", "segment_map",    "segment_unmap",  "snapshot",
                                        "oom",          "annotate"};
    const uint64_t first_added = 5;
    if (!device->has_expandable_segments && action >= first_added)
        action += 2;
    return action < HS_COUNT(names) ? names[action] : NULL;
}

static bool read_event(struct hs_target *target, const struct hs_cuda_device *device, hs_addr address,
                       struct hs_cuda_event *event)
{
    struct entry entry;
    if (!hs_read(&target->memory, address, &entry, sizeof(entry)))
        return false;
    *event = (struct hs_cuda_event){name_action(device, entry.action), entry.address, entry.size,
                                    entry.stream, entry.traceback};
    if (!event->action || !entry.traceback != !entry.traceback_owner || entry.size >= HS_ADDRESS_LIMIT)
        return false;
    if (strcmp(event->action, "snapshot") == 0)
        return !entry.address;
    return entry.size &&
           (strcmp(event->action, "oom") == 0 || (entry.address && entry.address % SMALLEST_BLOCK == 0));
}

/*
 * The vector is a ring, and the index of its oldest entry is declared just before it. Up to torch 2.4 the
 * ring's greatest length is there, which no index reaches, and the index is two words earlier.
 */
static uint64_t oldest_index(struct hs_target *target, hs_addr field, uint64_t count)
{
    uint64_t index = hs_word_or_zero(target, field - HS_WORD);
    return index < count ? index : hs_word_or_zero(target, field - 3 * HS_WORD);
}

/* An entry's size is the one with which all of them make sense. */
static bool read_ring(struct hs_target *target, const struct hs_cuda_device *device, hs_addr field,
                      hs_cuda_events *events)
{
    struct hs_range used;
    uint64_t capacity = 0;
    if (!hs_vector_at(target, hs_word_or_zero(target, field), &used, &capacity))
        return false;
    for (uint64_t size = sizeof(struct entry); size <= LARGEST_ENTRY; size += HS_WORD) {
        uint64_t count = hs_range_size(used) / size;
        uint64_t oldest = oldest_index(target, field, count);
        if (hs_range_size(used) % size || capacity % size || oldest >= count ||
            count > hs_target_most_items(target))
            continue;
        struct hs_cuda_event event;
        while (events->count < count &&
               read_event(target, device, used.start + (oldest + events->count) % count * size, &event))
            if (!hs_vec_push(events, event))
                break;
        if (events->count == count)
            return true;
        events->count = 0;
    }
    return false;
}

/* The pointer to the ring is declared just before the table of private pools. */
void hs_cuda_read_history(struct hs_target *target, const struct hs_cuda_device *device,
                          hs_cuda_events *events)
{
    if (device->outcome != HS_CUDA_READ)
        return;
    for (hs_addr at = device->fields.start; at < device->fields.end; at += HS_WORD)
        if (hs_flat_table_from(target, at + HS_WORD) && read_ring(target, device, at, events))
            return;
}

/* Both of torch's traceback classes have a vtable, and then a vector of Python frames. */
void hs_cuda_read_traceback(struct hs_target *target, hs_addr traceback, hs_cuda_frames *frames)
{
    struct hs_range used;
    uint64_t capacity = 0;
    struct hs_cuda_frame frame;
    if (!traceback || !hs_vector_at(target, traceback + HS_WORD, &used, &capacity) ||
        hs_range_size(used) % sizeof(frame))
        return;
    used.end = HS_MIN(used.end, used.start + DEEPEST_TRACEBACK * sizeof(frame));
    for (hs_addr at = used.start; at < used.end && hs_read(&target->memory, at, &frame, sizeof(frame));
         at += sizeof(frame))
        hs_vec_push(frames, frame);
}
