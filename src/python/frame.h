/*
 * Reads frames. Here a frame is the struct that has the locals. Up to 3.10 that is the frame object itself;
 * later it lies on a thread's stack, in a generator, or in a frame object that has outlived the call.
 */
#pragma once

#include "python/types.h"

static inline bool hs_py_frames_are_objects(const struct hs_python *python)
{
    return !python->at->frame_owner.is_present;
}

/* The object in a slot, or 0, and whether the slot only borrows it. */
hs_addr hs_py_slot_object(const struct hs_python *python, uint64_t slot, bool *is_borrowed);
/* The frame's code object, or 0 for the interpreter's internal frames. */
hs_addr hs_py_frame_code(struct hs_python *python, hs_addr frame);
int hs_py_frame_line(struct hs_python *python, hs_addr frame);
/* The frame of a frame object or a generator. 0 if a generator has finished. */
hs_addr hs_py_frame_of(struct hs_python *python, hs_addr object, const struct hs_py_type *info);
/* The generator that the frame belongs to, or 0. */
hs_addr hs_py_frame_generator(struct hs_python *python, hs_addr frame);
/* How many slots a frame object or a generator was allocated with. */
uint64_t hs_py_frame_capacity(struct hs_python *python, hs_addr object, const struct hs_py_type *info);
