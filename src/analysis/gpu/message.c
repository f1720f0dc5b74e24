#include "analysis/gpu/message.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define LARGEST_SIZE 0x1p50

/* "1.50 GiB". The number is read by hand, as strtod follows the locale of whoever embeds this library. */
static int64_t size_at(const char *text)
{
    static const char *const units[] = {" bytes", " KiB", " MiB", " GiB"};
    double value = 0;
    double scale = 0;
    if (!isdigit((unsigned char)*text))
        return HS_UNKNOWN;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !scale); text++) {
        scale = *text == '.' ? 1 : scale * 10;
        value = *text == '.' ? value : value * 10 + (*text - '0');
    }
    value /= scale ? scale : 1;
    for (size_t unit = 0; unit < HS_COUNT(units); unit++) {
        if (hs_starts_with(text, units[unit]))
            return value < LARGEST_SIZE ? (int64_t)value : HS_UNKNOWN;
        value *= (double)HS_KIB;
    }
    return HS_UNKNOWN;
}

static int64_t size_after(const char *text, const char *phrase)
{
    const char *found = strstr(text, phrase);
    return found ? size_at(found + strlen(phrase)) : HS_UNKNOWN;
}

/* A size is two words. */
static int64_t size_before(const char *text, const char *phrase)
{
    const char *start = strstr(text, phrase);
    int spaces = 0;
    while (start && start > text && (start[-1] != ' ' || ++spaces < 2))
        start--;
    return start ? size_at(start) : HS_UNKNOWN;
}

static int64_t either(int64_t first, int64_t second)
{
    return first != HS_UNKNOWN ? first : second;
}

bool hs_oom_message_parse(const char *text, struct hs_oom_message *message)
{
    static const char *const phrases[] = {"CUDA out of memory",         "HIP out of memory",
                                          "CUDA error: out of memory",  "HIP error: out of memory",
                                          "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED"};
    const char *start = NULL;
    for (size_t index = 0; !start && index < HS_COUNT(phrases); index++)
        start = strstr(text, phrases[index]);
    if (!start)
        return false;
    const char *gpu = strstr(start, "GPU ");
    const char *number = gpu ? gpu + strlen("GPU ") : "";
    int64_t unallocated = size_before(start, " is reserved by PyTorch but unallocated");
    /* Newer releases count the free blocks of private pools as allocated, and then say how much that was. */
    int64_t private_free = either(size_before(start, " allocated in private pools"), 0);
    int64_t allocated = size_before(start, " is allocated by PyTorch");
    *message = (struct hs_oom_message){
        .device = isdigit((unsigned char)*number) ? strtol(number, NULL, 10) : HS_UNKNOWN,
        .requested = size_after(start, "Tried to allocate "),
        .total = either(size_before(start, " of which "), size_before(start, " total capacity;")),
        .free = either(size_before(start, " is free."), size_before(start, " free;")),
        .allowed = size_before(start, " allowed;"),
        .allocated = allocated != HS_UNKNOWN ? HS_MAX(allocated - private_free, 0)
                                             : size_before(start, " already allocated;"),
        .reserved = allocated != HS_UNKNOWN && unallocated != HS_UNKNOWN
                        ? allocated + unallocated
                        : size_before(start, " reserved in total"),
    };
    return true;
}
