#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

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

const char *hs_skip_blanks(const char *text)
{
    static const char *const no_break_spaces[] = {"\xc2\xa0", "\xe2\x80\xaf"};
    for (const char *before = NULL; text != before;) {
        before = text;
        text += strspn(text, " \t\r\n");
        for (size_t index = 0; index < HS_COUNT(no_break_spaces); index++)
            if (hs_starts_with(text, no_break_spaces[index]))
                text += strlen(no_break_spaces[index]);
    }
    return text;
}

/* A number, and the letters after it. */
struct quantity {
    double value;
    char unit[16]; /* in lower case */
};

/* Takes "12", "1.5 GB" or "30s", with the blanks around it. False if there is no number. */
static bool take_quantity(const char **next, struct quantity *quantity)
{
    const char *text = hs_skip_blanks(*next);
    bool any = false;
    *quantity = (struct quantity){0};
    for (text += *text == '+'; isdigit((unsigned char)*text); text++, any = true)
        quantity->value = quantity->value * 10 + (*text - '0');
    if (*text == '.') {
        double scale = 1;
        double fraction = 0;
        for (text++; isdigit((unsigned char)*text); text++, any = true) {
            if (scale < 1e15) {
                fraction = fraction * 10 + (*text - '0');
                scale *= 10;
            }
        }
        quantity->value += fraction / scale;
    }
    text = hs_skip_blanks(text);
    for (size_t length = 0; isalpha((unsigned char)*text) && length + 1 < sizeof(quantity->unit); length++)
        quantity->unit[length] = (char)tolower((unsigned char)*text++);
    *next = hs_skip_blanks(text);
    return any;
}

struct unit {
    const char *names; /* each between spaces */
    double value;
};

/* 0 if `units`, which ends in a zeroed row, has no such name. */
static double value_of_unit(const struct unit *units, const struct quantity *quantity)
{
    char word[sizeof(quantity->unit) + 2];
    (void)snprintf(word, sizeof(word), " %s ", quantity->unit);
    while (units->names && !strstr(units->names, word))
        units++;
    return units->value;
}

/* `cause` may be NULL. A mistake that shows in the text itself comes before it. */
static struct hs_error *not_a(const char *what, const char *text, const char *cause)
{
    if (*hs_skip_blanks(text) == '-')
        cause = "it is negative";
    else if (strchr(text, ','))
        cause = "a comma could mark decimals or thousands, so use a point or nothing";
    return hs_error_new(HS_ERROR_USAGE, "'%s' is not a %s%s%s", text, what, cause ? ": " : "",
                        cause ? cause : "");
}

struct hs_error *hs_parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"  b byte bytes ", 1},
        {" k kb ki kib kilobyte kilobytes kibibyte kibibytes ", 0x1p10},
        {" m mb mi mib meg megs megabyte megabytes mebibyte mebibytes ", 0x1p20},
        {" g gb gi gib gig gigs gigabyte gigabytes gibibyte gibibytes ", 0x1p30},
        {" t tb ti tib terabyte terabytes tebibyte tebibytes ", 0x1p40},
        {" p pb pi pib ", 0x1p50},
        {0},
    };
    const char *rest = text;
    struct quantity quantity;
    bool has_number = take_quantity(&rest, &quantity);
    double unit = value_of_unit(units, &quantity);
    double value = quantity.value * unit;
    const char *cause = NULL;
    if (has_number && *rest)
        cause = *rest == '%' ? "a share is not taken here" : NULL;
    else if (has_number && !unit)
        cause = "its unit is unknown";
    else if (has_number && !(value >= 1 && value < 0x1p62))
        cause = value < 1 ? "it is less than a byte" : "it is too large";
    if (!has_number || *rest || cause)
        return hs_error_remedy(not_a("size", text, cause),
                               "Write a positive number and a unit, such as 512M, 8G or 1.5GiB.");
    *bytes = (uint64_t)value;
    return NULL;
}

/* "1:30" is minutes and seconds, and "1:00:00" starts with hours. */
static bool read_clock(const char *text, double *seconds)
{
    for (int field = 0; field < 3; field++, text++) {
        struct quantity quantity;
        if (!take_quantity(&text, &quantity) || *quantity.unit || (field && quantity.value >= 60))
            return false;
        *seconds = *seconds * 60 + quantity.value;
        if (*text != ':')
            return !*text;
    }
    return false;
}

static bool read_parts(const char *text, double *seconds, const char **cause)
{
    static const struct unit units[] = {
        {" ms msec msecs millisecond milliseconds ", 1e-3},
        {"  s sec secs second seconds ", 1},
        {" m min mins minute minutes ", 60},
        {" h hr hrs hour hours ", 3600},
        {" d day days ", 86400},
        {0},
    };
    for (bool is_first = true; is_first || *text; is_first = false) {
        struct quantity quantity;
        if (!take_quantity(&text, &quantity))
            return false;
        double unit = value_of_unit(units, &quantity);
        if (!unit || (!*quantity.unit && (*text || !is_first))) {
            *cause = unit ? "each of its numbers needs a unit" : "its unit is unknown";
            return false;
        }
        *seconds += quantity.value * unit;
    }
    return true;
}

struct hs_error *hs_parse_duration(const char *text, double *seconds)
{
    double sum = 0;
    const char *cause = NULL;
    bool is_read = strchr(text, ':') ? read_clock(text, &sum) : read_parts(text, &sum, &cause);
    if (is_read && !(sum > 0 && sum < 1e9))
        cause = sum > 0 ? "it is too long" : "it is zero";
    if (!is_read || cause)
        return hs_error_remedy(not_a("duration", text, cause),
                               "Write a positive number and a unit, such as 500ms, 30s, 5m or 1m30s.");
    *seconds = sum;
    return NULL;
}

struct hs_error *hs_parse_share(const char *text, double *share)
{
    const char *rest = text;
    struct quantity percent;
    bool is_read =
        take_quantity(&rest, &percent) && !*percent.unit && *rest == '%' && !*hs_skip_blanks(rest + 1);
    if (!is_read || !(percent.value > 0 && percent.value <= 100))
        return hs_error_remedy(not_a("share", text, is_read ? "it must be above 0% and at most 100%" : NULL),
                               "Write a percentage, such as 80%%.");
    *share = percent.value / 100;
    return NULL;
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
