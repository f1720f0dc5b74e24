/*
 * Writes plain values in Python's pickle format, protocol 2. The result names no class and so runs no code,
 * and it keeps to the opcodes that memory_viz's own small reader knows.
 */
#pragma once

#include "base/map.h"
#include "base/text.h"

struct hs_pickle {
    struct hs_text *out;
    struct hs_map memo; /* from the address of what was written to its number */
};

enum hs_pickle_container {
    HS_PICKLE_LIST,
    HS_PICKLE_DICT, /* its items are keys and values in turn */
};

struct hs_pickle hs_pickle_begin(struct hs_text *out);
void hs_pickle_end(struct hs_pickle *pickle);

void hs_pickle_open(struct hs_pickle *pickle, enum hs_pickle_container container);
void hs_pickle_close(struct hs_pickle *pickle, enum hs_pickle_container container);
void hs_pickle_integer(struct hs_pickle *pickle, uint64_t value);
void hs_pickle_boolean(struct hs_pickle *pickle, bool value);
/* Makes a tuple of the last two values. */
void hs_pickle_pair(struct hs_pickle *pickle);
/* Valid UTF-8. */
void hs_pickle_bytes(struct hs_pickle *pickle, const char *text, size_t length);
/* The same for a string that stays in place until the end. It is stored once, however often it is written. */
void hs_pickle_string(struct hs_pickle *pickle, const char *text);

/* Writes the value that was remembered under `key` again. False if there is none. */
bool hs_pickle_recall(struct hs_pickle *pickle, const void *key);
/* Remembers the value that was just completed. */
void hs_pickle_remember(struct hs_pickle *pickle, const void *key);
