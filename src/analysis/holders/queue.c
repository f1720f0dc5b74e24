#include "analysis/holders/queue.h"

void hs_place_queue_push(struct hs_place_queue *queue, struct hs_place place)
{
    struct hs_waiting_place waiting = {(uint64_t)place.cost << 32 | queue->arrivals++, place};
    if (!hs_vec_push(&queue->heap, waiting))
        return;
    struct hs_waiting_place *items = queue->heap.items;
    size_t index = queue->heap.count - 1;
    for (; index && items[(index - 1) / 2].key > waiting.key; index = (index - 1) / 2)
        items[index] = items[(index - 1) / 2];
    items[index] = waiting;
}

bool hs_place_queue_pop(struct hs_place_queue *queue, struct hs_place *place)
{
    if (!queue->heap.count)
        return false;
    struct hs_waiting_place *items = queue->heap.items;
    *place = items[0].place;
    struct hs_waiting_place last = hs_vec_pop(&queue->heap);
    size_t index = 0;
    for (size_t child = 1; child < queue->heap.count; index = child, child = 2 * index + 1) {
        child += child + 1 < queue->heap.count && items[child + 1].key < items[child].key;
        if (items[child].key >= last.key)
            break;
        items[index] = items[child];
    }
    items[index] = last;
    return true;
}
