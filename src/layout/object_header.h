/*
 * Fits an extension's layout to the CPython that loaded it. An extension's structs differ between the default
 * and the free-threaded build only in the size of the PyObject that starts some of them, so one layout of
 * torch or numpy serves both.
 */
#pragma once

#include "layout/layout.h"

/* Gives PyObject `size` bytes, and moves the fields of each struct that starts with one. */
struct hs_error *hs_layout_resize_object_header(struct hs_layout *layout, uint32_t size);
