#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* Written out, because printf's decimal point follows the locale of a host such as gdb. */
static struct hs_label decimal_label(double value, int decimals, const char *unit)
{
    struct hs_label label;
    int64_t scale = (int64_t)pow(10, decimals);
    int64_t scaled = llround(fmin(fabs(value), 1e12) * (double)scale);
    const char *sign = value < 0 && scaled ? "-" : "";
    if (decimals)
        (void)snprintf(label.text, sizeof(label.text), "%s%d.%0*d %.4s", sign, (int)(scaled / scale),
                       decimals == 1 ? 1 : 2, (int)(scaled % scale), unit);
    else
        (void)snprintf(label.text, sizeof(label.text), "%s%" PRId64 " %.4s", sign, scaled, unit);
    return label;
}

struct hs_label hs_bytes_label(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; fabs(value) >= 999.5 && unit + 1 < HS_COUNT(units); unit++)
        value /= 1024;
    return decimal_label(value, unit && fabs(value) < 9.95, units[unit]);
}

struct hs_label hs_count_label(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRId64, count);
    struct hs_label label = {0};
    size_t used = 0;
    for (int index = 0; index < length; index++) {
        if (index > (count < 0) && (length - index) % 3 == 0)
            label.text[used++] = ',';
        label.text[used++] = digits[index];
    }
    return label;
}

struct hs_label hs_duration_label(double seconds)
{
    if (seconds < 0.0995)
        return decimal_label(seconds * 1000, 0, "ms");
    if (seconds < 120)
        return decimal_label(seconds, (seconds < 0.995) + (seconds < 9.95), "s");
    if (seconds < 2 * 3600)
        return decimal_label(seconds / 60, 0, "min");
    if (seconds < 48 * 3600)
        return decimal_label(seconds / 3600, seconds < 10 * 3600, "h");
    return decimal_label(seconds / 86400, 0, "days");
}

/* Reads "12" or "1.5" and the blanks after it. Gives what follows, or NULL if there is no number. */
static const char *read_decimal(const char *text, double *value)
{
    bool any = false;
    *value = 0;
    for (text += strspn(text, " \t"); isdigit((unsigned char)*text); text++, any = true)
        *value = *value * 10 + (*text - '0');
    if (*text == '.') {
        double scale = 1;
        double fraction = 0;
        for (text++; isdigit((unsigned char)*text) && scale < 1e15; text++, any = true) {
            fraction = fraction * 10 + (*text - '0');
            scale *= 10;
        }
        *value += fraction / scale;
    }
    return any ? text + strspn(text, " \t") : NULL;
}

/* The bytes in one `unit`, or 0 if it is none. */
static double size_of_unit(const char *unit)
{
    static const char prefixes[] = "kmgtp";
    if (!*unit || strcasecmp(unit, "b") == 0)
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    const char *rest = unit + 1;
    if (!prefix ||
        (*rest && strcasecmp(rest, "b") != 0 && strcasecmp(rest, "i") != 0 && strcasecmp(rest, "ib") != 0))
        return 0;
    return pow(1024, (double)(prefix - prefixes + 1));
}

struct hs_error *hs_parse_size(const char *text, uint64_t *bytes)
{
    double value = 0;
    const char *unit = read_decimal(text, &value);
    value *= unit ? size_of_unit(unit) : 0;
    if (!(value >= 1 && value < 0x1p62))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "'%s' is not a size", text),
                               "Write a positive number and a unit, such as 512M, 8G or 1.5GiB.");
    *bytes = (uint64_t)value;
    return NULL;
}

struct hs_error *hs_parse_duration(const char *text, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"sec", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}};
    double value = 0;
    const char *unit = read_decimal(text, &value);
    for (size_t index = 0; unit && value > 0 && value < 1e9 && index < HS_COUNT(units); index++) {
        if (strcasecmp(unit, units[index].name) == 0) {
            *seconds = value * units[index].seconds;
            return NULL;
        }
    }
    return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "'%s' is not a duration", text),
                           "Write a positive number and a unit, such as 500ms, 30s or 5m.");
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double hs_monotonic_seconds(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double hs_wall_seconds(void)
{
    return seconds_on(CLOCK_REALTIME);
}
