#include "capture/supervisor/pressure.h"

#include <math.h>
#include <string.h>

#include "base/units.h"

#define DEFAULT_SHARE 0.9
/* A job with less than this share of the limit is not the cause of the shortage. */
#define LEAST_JOB_SHARE 0.05
/* The time to notice a crossing and to pause the job. A fast leak is captured that much sooner. */
#define REACTION_SECONDS 0.1
#define EARLIEST_SHARE 0.75
#define LEAST_STEP_SHARE 0.02
#define CHOSEN_STEP_SHARE 0.2
#define REAL_COOLDOWN_SECONDS 30.0
#define FIRST_COOLDOWN_SECONDS 1.0
#define LONGEST_COOLDOWN_SECONDS 600.0

#define RATE_WINDOW_SECONDS 0.02
#define RATE_MEMORY_SECONDS 2.0
#define URGENT_SECONDS 30.0
/* About as fast as a process can fault memory in. */
#define FASTEST_RATE (4.0 * HS_GIB)
#define SHORTEST_INTERVAL 0.002
#define LONGEST_INTERVAL 0.2
/* Polling takes 1/IDLE_RATIO of a core, except just before an alarm. */
#define IDLE_RATIO 300

struct hs_error *hs_pressure_init(struct hs_pressure *pressure, const char *limit)
{
    *pressure = (struct hs_pressure){.use = {.limit = HS_UNKNOWN, .used = HS_UNKNOWN},
                                     .real.level = HS_UNKNOWN,
                                     .chosen.level = HS_UNKNOWN};
    if (!limit)
        return NULL;
    if (strchr(limit, '%'))
        return hs_parse_share(limit, &pressure->share);
    struct hs_error *error = hs_parse_size(limit, &pressure->size);
    /* Slurm reads a bare number as megabytes, and people often mean gigabytes. */
    if (!error && pressure->size < HS_MIB)
        error = hs_error_new(HS_ERROR_USAGE, "--limit '%s' is only %s, less than any job takes", limit,
                             hs_bytes_label((int64_t)pressure->size).text);
    return error
               ? hs_error_remedy(
                     error, "Give --limit a size with its unit, such as 8G or 512M, or a share such as 90%%.")
               : NULL;
}

static bool is_known(const struct hs_memory_use *use)
{
    return use->limit != HS_UNKNOWN && use->used != HS_UNKNOWN;
}

static void update_rate(struct hs_pressure *pressure)
{
    double elapsed = pressure->now - pressure->rated_at;
    if (elapsed < RATE_WINDOW_SECONDS)
        return;
    /* The smaller gain counts: a fork raises only the job's sum, and another job only the cgroup's use. */
    int64_t used = is_known(&pressure->use) ? pressure->use.used : pressure->job_bytes;
    int64_t gain = HS_MIN(pressure->job_bytes - pressure->rated_job_bytes, used - pressure->rated_used);
    double latest = pressure->rated_at ? (double)gain / elapsed : 0;
    pressure->rate = fmax(latest, pressure->rate * exp(-elapsed / RATE_MEMORY_SECONDS));
    pressure->rated_at = pressure->now;
    pressure->rated_job_bytes = pressure->job_bytes;
    pressure->rated_used = used;
}

static int64_t real_level(const struct hs_pressure *pressure)
{
    const struct hs_alarm *alarm = &pressure->real;
    double limit = (double)pressure->use.limit;
    if (!is_known(&pressure->use) || (double)pressure->job_bytes < limit * LEAST_JOB_SHARE)
        return HS_UNKNOWN;
    if (alarm->firings) {
        double last = (double)alarm->fired_at_bytes;
        return (int64_t)(last + fmax((limit - last) / 2, limit * LEAST_STEP_SHARE));
    }
    if (pressure->share > 0)
        return (int64_t)(limit *
                         (pressure->use.cgroup ? pressure->share : fmax(pressure->share, DEFAULT_SHARE)));
    return (int64_t)fmax(limit * EARLIEST_SHARE,
                         fmin(limit * DEFAULT_SHARE, limit - pressure->rate * REACTION_SECONDS));
}

static int64_t chosen_level(const struct hs_pressure *pressure)
{
    if (pressure->chosen.firings)
        return (int64_t)((double)pressure->chosen.fired_at_bytes * (1 + CHOSEN_STEP_SHARE));
    if (pressure->size)
        return (int64_t)pressure->size;
    /* The machine is shared with others, so a share of it is held against the job alone. */
    return pressure->share > 0 && is_known(&pressure->use) && !pressure->use.cgroup
               ? (int64_t)((double)pressure->use.limit * pressure->share)
               : HS_UNKNOWN;
}

void hs_pressure_update(struct hs_pressure *pressure, struct hs_memory_use use, int64_t job_bytes, double now)
{
    pressure->use = use;
    pressure->job_bytes = job_bytes;
    pressure->now = now;
    update_rate(pressure);
    pressure->real.used = use.used;
    pressure->real.level = real_level(pressure);
    pressure->chosen.used = job_bytes;
    pressure->chosen.level = chosen_level(pressure);
}

/* Long after the last capture any rise triggers one, so that the last capture of a slow leak is not hours
 * old. */
static bool fire(struct hs_alarm *alarm, double now, double cooldown)
{
    double elapsed = now - alarm->fired_at_seconds;
    bool is_stale =
        alarm->firings && elapsed >= LONGEST_COOLDOWN_SECONDS && alarm->used > alarm->fired_at_bytes;
    if (alarm->level == HS_UNKNOWN || (alarm->firings && elapsed < cooldown) ||
        (alarm->used < alarm->level && !is_stale))
        return false;
    *alarm = (struct hs_alarm){.used = alarm->used,
                               .level = HS_UNKNOWN,
                               .fired_at_bytes = alarm->used,
                               .fired_at_seconds = now,
                               .firings = alarm->firings + 1};
    return true;
}

bool hs_pressure_take_alarm(struct hs_pressure *pressure, struct hs_text *reason)
{
    const struct hs_memory_use *use = &pressure->use;
    if (fire(&pressure->real, pressure->now, REAL_COOLDOWN_SECONDS)) {
        hs_text_printf(reason, "Memory ran short: %s of the %s %s was in use.",
                       hs_bytes_label(use->used).text, use->cgroup ? "cgroup's limit of" : "machine's",
                       hs_bytes_label(use->limit).text);
        return true;
    }
    double cooldown =
        fmin(ldexp(FIRST_COOLDOWN_SECONDS, (int)pressure->chosen.firings), LONGEST_COOLDOWN_SECONDS);
    if (!fire(&pressure->chosen, pressure->now, cooldown))
        return false;
    int64_t limit =
        pressure->size ? (int64_t)pressure->size : (int64_t)((double)use->limit * pressure->share);
    hs_text_printf(reason, "The job's memory reached %s, and --limit is %s.",
                   hs_bytes_label(pressure->job_bytes).text, hs_bytes_label(limit).text);
    return true;
}

int64_t hs_pressure_headroom(const struct hs_pressure *pressure)
{
    return is_known(&pressure->use) ? HS_MAX(pressure->use.limit - pressure->use.used, 0) : INT64_MAX;
}

bool hs_pressure_is_urgent(const struct hs_pressure *pressure)
{
    double room = (double)hs_pressure_headroom(pressure);
    return is_known(&pressure->use) && room < (double)pressure->use.limit * (1 - EARLIEST_SHARE) &&
           room <= pressure->rate * URGENT_SECONDS;
}

static double seconds_to(const struct hs_alarm *alarm, double rate)
{
    return alarm->level == HS_UNKNOWN || alarm->used >= alarm->level || rate <= 0
               ? INFINITY
               : (double)(alarm->level - alarm->used) / rate;
}

double hs_pressure_interval(const struct hs_pressure *pressure, double cost)
{
    double cautious = fmin((double)hs_pressure_headroom(pressure) / FASTEST_RATE / 2, LONGEST_INTERVAL);
    double to_alarm =
        fmin(seconds_to(&pressure->real, pressure->rate), seconds_to(&pressure->chosen, pressure->rate));
    /* A job that swings just below an alarm always seems about to reach it, so this has a floor too. */
    double hurried = fmax(to_alarm / 2, cost * sqrt(IDLE_RATIO));
    return fmax(fmin(fmax(cautious, cost * IDLE_RATIO), hurried), SHORTEST_INTERVAL);
}
