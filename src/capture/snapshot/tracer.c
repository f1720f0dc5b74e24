#include "capture/snapshot/tracer.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/snapshot/stops.h"
#include "target/proc/proc.h"

/* Most uninterruptible sleeps are brief, and the system call that follows one may still move memory. */
#define PATIENCE_WITH_SLEEP 0.02

enum {
    FIRST_WAIT_MICROSECONDS = 20,
    /* A thread that has not stopped by the time the waits have grown to this is looked up in /proc. */
    LONGEST_WAIT_MICROSECONDS = 640,
};

static long request(enum __ptrace_request what, int64_t thread, long address, const void *data)
{
    return ptrace(what, (pid_t)thread, address, data);
}

static bool read_registers(int64_t thread, long set, void *out, size_t size)
{
    struct iovec space = {out, size};
    return request(PTRACE_GETREGSET, thread, set, &space) == 0;
}

struct hs_thread hs_tracer_describe(int64_t thread)
{
    struct hs_thread described = {.id = thread};
    struct user_regs_struct registers;
    if (!read_registers(thread, NT_PRSTATUS, &registers, sizeof(registers)))
        return described;
#if defined(__x86_64__)
    described.stack_pointer = registers.rsp;
    described.thread_pointer = registers.fs_base;
#elif defined(__aarch64__)
    described.stack_pointer = registers.sp;
    read_registers(thread, NT_ARM_TLS, &described.thread_pointer, sizeof(described.thread_pointer));
#endif
    return described;
}

static char state_of(int64_t thread)
{
    struct hs_proc_stat stat;
    return (char)(hs_proc_stat(thread, &stat) ? stat.state : 'X');
}

static bool is_dead(char state)
{
    return state == 'Z' || state == 'X';
}

static enum hs_hold_result seize(struct hs_tracer *tracer, int64_t thread)
{
    struct hs_held_thread held = {.thread.id = thread};
    tracer->errnum = ENOMEM;
    tracer->refused_thread = thread;
    if (!hs_vec_reserve(&tracer->threads, tracer->threads.count + 1) ||
        !hs_map_set(&tracer->known, (uint64_t)thread, 1))
        return HS_HOLD_REFUSED;
    tracer->seizing = (int)thread;
    tracer->errnum = request(PTRACE_SEIZE, thread, 0, NULL) == 0 ? 0 : errno;
    tracer->seizing = 0;
    if (tracer->errnum)
        return tracer->errnum == ESRCH || is_dead(state_of(thread)) ? HS_HOLD_OK : HS_HOLD_REFUSED;
    request(PTRACE_INTERRUPT, thread, 0, NULL);
    hs_vec_push(&tracer->threads, held);
    return HS_HOLD_OK;
}

static void look_for_stop(struct hs_held_thread *held)
{
    struct hs_stop stop = hs_stop_peek(held->thread.id);
    if (stop.kind == HS_STOP_NONE)
        return;
    held->state = stop.kind == HS_STOP_TRAPPED ? HS_THREAD_STOPPED : HS_THREAD_GONE;
    held->signal = stop.event ? 0 : stop.signal;
}

static void look_in_proc(struct hs_held_thread *held, double waited)
{
    char state = state_of(held->thread.id);
    if (is_dead(state))
        held->state = HS_THREAD_GONE;
    else if (state == 'D' && waited > PATIENCE_WITH_SLEEP)
        held->state = HS_THREAD_IN_KERNEL;
}

static enum hs_hold_result await_stops(struct hs_tracer *tracer)
{
    double start = hs_monotonic_seconds();
    for (useconds_t wait = FIRST_WAIT_MICROSECONDS;; wait = HS_MIN(2 * wait, LONGEST_WAIT_MICROSECONDS)) {
        bool waiting = false;
        hs_vec_each (held, &tracer->threads) {
            if (held->state == HS_THREAD_STOPPING)
                look_for_stop(held);
            if (held->state == HS_THREAD_STOPPING && wait == LONGEST_WAIT_MICROSECONDS)
                look_in_proc(held, hs_monotonic_seconds() - start);
            waiting |= held->state == HS_THREAD_STOPPING;
        }
        if (!waiting)
            return HS_HOLD_OK;
        if (hs_monotonic_seconds() > tracer->deadline)
            return HS_HOLD_TOO_LONG;
        usleep(wait);
    }
}

/* Lists the threads that it has not met. False if that may not be all: a listing skips some when others end.
 */
static bool list_new(const struct hs_tracer *tracer, hs_pids *fresh)
{
    HS_AUTO_VEC hs_pids all = {0};
    struct hs_proc_status status;
    bool whole = hs_proc_threads(tracer->pid, &all);
    hs_vec_each (thread, &all)
        if (*thread != tracer->exempt && !hs_map_find(&tracer->known, (uint64_t)*thread))
            whole &= hs_vec_push(fresh, *thread);
    return whole && hs_proc_status(tracer->pid, &status) && status.threads == (int64_t)all.count;
}

enum hs_hold_result hs_tracer_hold(struct hs_tracer *tracer)
{
    for (;;) {
        HS_AUTO_VEC hs_pids fresh = {0};
        if (list_new(tracer, &fresh) && !fresh.count)
            break;
        if (!fresh.count && !hs_proc_living_thread(tracer->pid))
            return HS_HOLD_EXITED;
        enum hs_hold_result result =
            hs_monotonic_seconds() > tracer->deadline ? HS_HOLD_TOO_LONG : HS_HOLD_OK;
        for (size_t index = 0; index < fresh.count && !result; index++)
            result = seize(tracer, fresh.items[index]);
        if (!result)
            result = await_stops(tracer);
        if (result)
            return result;
    }
    bool any = tracer->exempt;
    hs_vec_each (held, &tracer->threads) {
        if (held->state == HS_THREAD_STOPPED)
            held->thread = hs_tracer_describe(held->thread.id);
        any |= held->state != HS_THREAD_GONE;
    }
    return any ? HS_HOLD_OK : HS_HOLD_EXITED;
}

/* A thread that was in the kernel may have been starting another. */
static bool may_have_leaked(const struct hs_tracer *tracer)
{
    HS_AUTO_VEC hs_pids fresh = {0};
    hs_vec_each (held, &tracer->threads)
        if (held->state == HS_THREAD_IN_KERNEL)
            return !list_new(tracer, &fresh) || fresh.count;
    return false;
}

enum hs_hold_result hs_tracer_release(struct hs_tracer *tracer)
{
    enum hs_hold_result result = may_have_leaked(tracer) ? HS_HOLD_DISTURBED : HS_HOLD_OK;
    /* Once one thread runs it may end the others, so only the first tells whether they were killed in the
     * hold. */
    bool first = true;
    hs_vec_each (held, &tracer->threads) {
        if (held->state == HS_THREAD_STOPPING || held->state == HS_THREAD_IN_KERNEL)
            look_for_stop(held);
        if (held->state != HS_THREAD_STOPPED)
            continue;
        if (ptrace(PTRACE_DETACH, (pid_t)held->thread.id, NULL, (long)held->signal) != 0 && first)
            result = HS_HOLD_DISTURBED;
        first = false;
    }
    hs_vec_deinit(&tracer->threads);
    hs_map_deinit(&tracer->known);
    return result;
}
