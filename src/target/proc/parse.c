/* The parsers of proc.h. */
#include <string.h>

#include "target/proc/proc.h"

/* Fields of `stat`, numbered as in proc(5), and bits of its flags. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_START_TIME = 22,
    FLAG_FORKED_WITHOUT_EXEC = 0x40,
    FLAG_KERNEL_THREAD = 0x200000,
};

const char *hs_proc_take_line(const char **next, const char *end)
{
    const char *newline = memchr(*next, '\n', (size_t)(end - *next));
    *next = newline ? newline + 1 : end;
    return newline ? newline : end;
}

static const char *skip_blanks(const char *next, const char *end)
{
    while (next < end && (*next == ' ' || *next == '\t'))
        next++;
    return next;
}

static unsigned digit_value(char character)
{
    if (character >= '0' && character <= '9')
        return (unsigned)(character - '0');
    return character >= 'a' && character <= 'f' ? (unsigned)(character - 'a') + 10 : UINT8_MAX;
}

bool hs_proc_take_number(const char **next, const char *end, unsigned base, uint64_t *number)
{
    const char *start = skip_blanks(*next, end);
    const char *digit = start;
    uint64_t value = 0;
    for (; digit < end && digit_value(*digit) < base; digit++)
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit_value(*digit), &value))
            return false;
    if (digit == start)
        return false;
    *next = digit;
    *number = value;
    return true;
}

struct value {
    const char *next, *end;
};

/* What follows `key` on its line; empty if there is no such line. */
static struct value find_value(const char *bytes, size_t length, const char *key)
{
    size_t key_length = strlen(key);
    const char *end = bytes + length;
    for (const char *next = bytes; next < end;) {
        const char *line = next;
        const char *line_end = hs_proc_take_line(&next, end);
        if ((size_t)(line_end - line) > key_length && memcmp(line, key, key_length) == 0 &&
            (line[key_length] == ':' || line[key_length] == ' '))
            return (struct value){skip_blanks(line + key_length + 1, line_end), line_end};
    }
    return (struct value){end, end};
}

static int64_t take_amount(struct value *value)
{
    static const char kilobytes[] = " kB";
    uint64_t number = 0;
    if (!hs_proc_take_number(&value->next, value->end, 10, &number))
        return HS_UNKNOWN;
    bool in_kilobytes = (size_t)(value->end - value->next) >= strlen(kilobytes) &&
                        memcmp(value->next, kilobytes, strlen(kilobytes)) == 0;
    int64_t amount = 0;
    return __builtin_mul_overflow(number, in_kilobytes ? HS_KIB : 1, &amount) ? HS_UNKNOWN : amount;
}

int64_t hs_proc_field(const char *bytes, size_t length, const char *key)
{
    struct value value = find_value(bytes, length, key);
    return take_amount(&value);
}

static uint64_t mask_field(const char *bytes, size_t length, const char *key)
{
    struct value value = find_value(bytes, length, key);
    uint64_t mask = 0;
    hs_proc_take_number(&value.next, value.end, 16, &mask);
    return mask;
}

void hs_proc_parse_status(const char *bytes, size_t length, struct hs_proc_status *status)
{
    *status = (struct hs_proc_status){
        .process = hs_proc_field(bytes, length, "Tgid"),
        .parent = hs_proc_field(bytes, length, "PPid"),
        .tracer = hs_proc_field(bytes, length, "TracerPid"),
        .inner_pid = hs_proc_field(bytes, length, "Tgid"),
        .group_id = hs_proc_field(bytes, length, "Gid"),
        .threads = hs_proc_field(bytes, length, "Threads"),
        .seccomp = hs_proc_field(bytes, length, "Seccomp"),
        .rss = hs_proc_field(bytes, length, "VmRSS"),
        .anonymous = hs_proc_field(bytes, length, "RssAnon"),
        .swap = hs_proc_field(bytes, length, "VmSwap"),
        .capabilities = mask_field(bytes, length, "CapEff"),
        .permitted_capabilities = mask_field(bytes, length, "CapPrm"),
    };
    struct value value = find_value(bytes, length, "Name");
    memcpy(status->name, value.next, HS_MIN((size_t)(value.end - value.next), sizeof(status->name) - 1));
    value = find_value(bytes, length, "State");
    status->state = (char)(value.next < value.end ? *value.next : '?');
    value = find_value(bytes, length, "Uid");
    status->user_id = take_amount(&value);
    status->effective_user_id = take_amount(&value);
    value = find_value(bytes, length, "NStgid");
    for (int64_t pid = take_amount(&value); pid != HS_UNKNOWN; pid = take_amount(&value))
        status->inner_pid = pid;
}

bool hs_proc_parse_stat(const char *bytes, size_t length, struct hs_proc_stat *stat)
{
    /* The name, in brackets, may itself hold brackets and spaces. */
    const char *end = bytes + length;
    const char *next = memrchr(bytes, ')', length);
    *stat = (struct hs_proc_stat){0};
    for (int field = STAT_STATE; field <= STAT_START_TIME; field++) {
        next = next ? memchr(next, ' ', (size_t)(end - next)) : NULL;
        if (!next || ++next == end)
            return false;
        uint64_t number = 0;
        if (field == STAT_STATE)
            stat->state = *next;
        hs_proc_take_number(&next, end, 10, &number);
        if (field == STAT_PARENT)
            stat->parent = (int64_t)number;
        if (field == STAT_FLAGS) {
            stat->is_fork = number & FLAG_FORKED_WITHOUT_EXEC;
            stat->is_kernel_thread = number & FLAG_KERNEL_THREAD;
        }
        stat->start_ticks = number;
    }
    return true;
}

const char *hs_environ_value(const char *bytes, size_t length, const char *name)
{
    size_t name_length = strlen(name);
    for (const char *next = bytes, *end = bytes + length; next < end;) {
        const char *stop = memchr(next, '\0', (size_t)(end - next));
        if (!stop)
            break;
        if (strncmp(next, name, name_length) == 0 && next[name_length] == '=')
            return next + name_length + 1;
        next = stop + 1;
    }
    return NULL;
}

int64_t hs_environ_rank(const char *bytes, size_t length)
{
    /* The innermost launcher first: torchrun is often started by srun or mpirun. */
    static const char *const names[] = {"RANK",     "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                        "PMI_RANK", "LOCAL_RANK",           "SLURM_PROCID"};
    for (size_t index = 0; index < HS_COUNT(names); index++) {
        const char *value = hs_environ_value(bytes, length, names[index]);
        uint64_t rank = 0;
        if (value && hs_proc_take_number(&value, value + strlen(value), 10, &rank) && !*value &&
            rank <= INT32_MAX)
            return (int64_t)rank;
    }
    return HS_UNKNOWN;
}
