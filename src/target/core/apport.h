/* Takes the compressed core out of an Ubuntu .crash report, a piece at a time. A zeroed filter is ready. */
#pragma once

#include "base/common.h"

struct hs_apport_filter {
    enum {
        HS_APPORT_IN_KEY,
        HS_APPORT_IN_OTHER_LINE,
        HS_APPORT_AT_CORE_LINE,
        HS_APPORT_IN_CORE_LINE,
        HS_APPORT_PAST_CORE,
    } place;
    size_t matched; /* characters of the core's key */
    uint32_t bits, bit_count;
};

bool hs_apport_recognise(const uint8_t *start, size_t size);
/* Replaces the report's next `size` bytes with those of the core that they encode, and gives their number. */
size_t hs_apport_filter(struct hs_apport_filter *filter, uint8_t *bytes, size_t size);
