/*
 * Builds JSON values, for the files of the JSON report. Every builder gives a new reference, or NULL when out
 * of memory; json_pack takes over its "o" arguments and fails on a NULL one, so failures rise to the top.
 */
#pragma once

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "report/view.h"

static inline json_t *appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static inline json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* An array of `value`, which is evaluated for each `item` of `list`. */
#define ARRAY_OF(item, list, value)                 \
    __extension__({                                 \
        json_t *item##s_ = json_array();            \
        hs_vec_each (item, (list))                  \
            item##s_ = appended(item##s_, (value)); \
        item##s_;                                   \
    })

static inline json_t *string_of_length(const char *bytes, size_t length)
{
    HS_AUTO_TEXT struct hs_text inert = {0};
    hs_text_append_inert(&inert, bytes, length, HS_STRING_MOST);
    return json_string_nocheck(hs_text_string(&inert));
}

static inline json_t *string(const char *text)
{
    return text ? string_of_length(text, strlen(text)) : json_null();
}

/* For a field that is always a string. */
static inline json_t *words(const char *text)
{
    return string(text ? text : "");
}

static inline json_t *integer(int64_t value)
{
    return value == HS_UNKNOWN ? json_null() : json_integer(value);
}

static inline json_t *real_if(bool is_known, double value)
{
    return is_known && isfinite(value) ? json_real(value) : json_null();
}

static inline json_t *real(double value)
{
    return real_if(true, value);
}

static inline json_t *with_keyed(json_t *object, const char *untrusted_key, json_t *value)
{
    json_auto_t *key = string(untrusted_key);
    return with(object, json_string_value(key), value);
}
