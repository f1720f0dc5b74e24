#include "report/pickle.h"

#include <string.h>

enum opcode {
    PROTO = 0x80,
    STOP = '.',
    MARK = '(',
    EMPTY_LIST = ']',
    APPENDS = 'e',
    EMPTY_DICT = '}',
    SETITEMS = 'u',
    TUPLE2 = 0x86,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    BININT1 = 'K',
    BININT = 'J',
    LONG1 = 0x8a,
    BINUNICODE = 'X',
    BINGET = 'h',
    LONG_BINGET = 'j',
    LONG_BINPUT = 'r',
};

/* An opcode, and `size` bytes of its argument. */
static void put(struct hs_pickle *pickle, enum opcode opcode, uint64_t argument, size_t size)
{
    uint8_t bytes[1 + sizeof(argument)] = {(uint8_t)opcode};
    memcpy(bytes + 1, &argument, sizeof(argument));
    hs_text_append_bytes(pickle->out, bytes, 1 + size);
}

struct hs_pickle hs_pickle_begin(struct hs_text *out)
{
    struct hs_pickle pickle = {.out = out};
    put(&pickle, PROTO, 2, 1);
    return pickle;
}

void hs_pickle_end(struct hs_pickle *pickle)
{
    put(pickle, STOP, 0, 0);
    hs_map_deinit(&pickle->memo);
}

void hs_pickle_open(struct hs_pickle *pickle, enum hs_pickle_container container)
{
    put(pickle, container == HS_PICKLE_LIST ? EMPTY_LIST : EMPTY_DICT, MARK, 1);
}

void hs_pickle_close(struct hs_pickle *pickle, enum hs_pickle_container container)
{
    put(pickle, container == HS_PICKLE_LIST ? APPENDS : SETITEMS, 0, 0);
}

void hs_pickle_integer(struct hs_pickle *pickle, uint64_t value)
{
    if (value <= UINT8_MAX) {
        put(pickle, BININT1, value, 1);
    } else if (value <= INT32_MAX) {
        put(pickle, BININT, value, sizeof(int32_t));
    } else {
        /* The number is signed, so its highest bit must be clear. */
        uint8_t bytes[1 + sizeof(value)] = {0};
        size_t size = (size_t)(64 - __builtin_clzll(value)) / 8 + 1;
        memcpy(bytes, &value, sizeof(value));
        put(pickle, LONG1, size, 1);
        hs_text_append_bytes(pickle->out, bytes, size);
    }
}

void hs_pickle_boolean(struct hs_pickle *pickle, bool value)
{
    put(pickle, value ? NEWTRUE : NEWFALSE, 0, 0);
}

void hs_pickle_pair(struct hs_pickle *pickle)
{
    put(pickle, TUPLE2, 0, 0);
}

void hs_pickle_bytes(struct hs_pickle *pickle, const char *text, size_t length)
{
    put(pickle, BINUNICODE, length, sizeof(uint32_t));
    hs_text_append_bytes(pickle->out, text, length);
}

void hs_pickle_string(struct hs_pickle *pickle, const char *text)
{
    if (hs_pickle_recall(pickle, text))
        return;
    hs_pickle_bytes(pickle, text, strlen(text));
    hs_pickle_remember(pickle, text);
}

bool hs_pickle_recall(struct hs_pickle *pickle, const void *key)
{
    const uint64_t *number = hs_map_find(&pickle->memo, (uintptr_t)key);
    if (number && *number <= UINT8_MAX)
        put(pickle, BINGET, *number, 1);
    else if (number)
        put(pickle, LONG_BINGET, *number, sizeof(uint32_t));
    return number;
}

void hs_pickle_remember(struct hs_pickle *pickle, const void *key)
{
    uint64_t number = pickle->memo.count;
    if (hs_map_set(&pickle->memo, (uintptr_t)key, number))
        put(pickle, LONG_BINPUT, number, sizeof(uint32_t));
}
