/* The places that wait to join the tree of names: cheapest first, and in order of arrival among equals. */
#pragma once

#include "analysis/holders/places.h"

struct hs_waiting_place {
    uint64_t key;
    struct hs_place place;
};

struct hs_place_queue {
    HS_VEC(struct hs_waiting_place) heap;
    uint32_t arrivals;
};

void hs_place_queue_push(struct hs_place_queue *queue, struct hs_place place);
bool hs_place_queue_pop(struct hs_place_queue *queue, struct hs_place *place);
