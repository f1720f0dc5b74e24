#include "target/core/apport.h"

#include <string.h>

static const char FIRST_KEY[] = "ProblemType: ";
static const char CORE_KEY[] = "CoreDump: base64\n";
static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

enum {
    DIGIT_BITS = 6,
    BYTE_BITS = 8
};

bool hs_apport_recognise(const uint8_t *start, size_t size)
{
    return size >= strlen(FIRST_KEY) && memcmp(start, FIRST_KEY, strlen(FIRST_KEY)) == 0;
}

/* The core is the indented lines after its key. Each is base64 on its own, with its own padding. */
static void follow(struct hs_apport_filter *filter, char character)
{
    if (filter->place == HS_APPORT_AT_CORE_LINE) {
        filter->place = character == ' ' ? HS_APPORT_IN_CORE_LINE : HS_APPORT_PAST_CORE;
        filter->bit_count = 0;
    } else if (filter->place == HS_APPORT_IN_CORE_LINE) {
        if (character == '\n')
            filter->place = HS_APPORT_AT_CORE_LINE;
    } else if (filter->place == HS_APPORT_IN_KEY && character == CORE_KEY[filter->matched]) {
        if (!CORE_KEY[++filter->matched])
            filter->place = HS_APPORT_AT_CORE_LINE;
    } else {
        filter->place = character == '\n' ? HS_APPORT_IN_KEY : HS_APPORT_IN_OTHER_LINE;
        filter->matched = 0;
    }
}

size_t hs_apport_filter(struct hs_apport_filter *filter, uint8_t *bytes, size_t size)
{
    uint8_t value_plus_one[UINT8_MAX + 1] = {0};
    for (uint8_t value = 0; DIGITS[value]; value++)
        value_plus_one[(uint8_t)DIGITS[value]] = value + 1;

    size_t decoded = 0;
    for (size_t index = 0; index < size && filter->place != HS_APPORT_PAST_CORE; index++) {
        uint32_t digit = value_plus_one[bytes[index]];
        if (filter->place != HS_APPORT_IN_CORE_LINE || !digit) {
            follow(filter, (char)bytes[index]);
            continue;
        }
        filter->bits = (uint16_t)filter->bits << DIGIT_BITS | (digit - 1);
        filter->bit_count += DIGIT_BITS;
        if (filter->bit_count >= BYTE_BITS) {
            filter->bit_count -= BYTE_BITS;
            bytes[decoded++] = (uint8_t)(filter->bits >> filter->bit_count);
        }
    }
    return decoded;
}
