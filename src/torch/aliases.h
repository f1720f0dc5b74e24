/* Counts each byte once, where storages share memory with each other or with a Python object's buffer. */
#pragma once

#include "torch/cursor.h"

/* The data that one storage points to. Buffers may overlap. */
struct hs_buffer {
    struct hs_payload payload;
    hs_node owner;      /* the node whose memory it turns out to be */
    bool is_allocation; /* torch allocated it for this storage alone */
    bool has_deleter;   /* so the storage keeps alive whatever owns the data */
};

/* Turns the walk's buffers into the graph's payloads, which overlap neither each other nor any block. */
void hs_torch_settle_payloads(struct hs_torch *torch);
