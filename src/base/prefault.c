#include "base/prefault.h"

#include <pthread.h>
#include <sys/mman.h>

/* Linux 5.14 added this. On an older kernel the call fails, and pages are faulted in on first use. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Faulting blocks the other thread's mmap and mremap, so it is done in short steps. */
#define STEP_BYTES (2 * HS_MIB)

enum {
    MOST_OFFERS = 32
};

struct offer {
    char *start;
    size_t length;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local bool is_the_job;
static bool is_running;
static struct offer offers[MOST_OFFERS];
static size_t offer_count;

void hs_prefault_offer(char *start, size_t length)
{
    if (!is_the_job)
        return;
    pthread_mutex_lock(&lock);
    if (offer_count < MOST_OFFERS)
        offers[offer_count++] = (struct offer){start, length};
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&changed);
}

/* Several arrays grow at once, so they are served in turn. The length is 0 once the work is over. */
static struct offer next_step(size_t turn)
{
    struct offer step = {0};
    pthread_mutex_lock(&lock);
    while (is_running && !offer_count)
        pthread_cond_wait(&changed, &lock);
    if (is_running) {
        struct offer *offer = &offers[turn % offer_count];
        step = (struct offer){offer->start, HS_MIN(offer->length, STEP_BYTES)};
        *offer = offer->length > step.length
                     ? (struct offer){offer->start + step.length, offer->length - step.length}
                     : offers[--offer_count];
    }
    pthread_mutex_unlock(&lock);
    return step;
}

static void serve_offers(void *context)
{
    (void)context;
    struct offer step;
    for (size_t turn = 0; (step = next_step(turn)).length; turn++)
        (void)madvise(step.start, step.length, MADV_POPULATE_WRITE);
}

static void set_running(bool running)
{
    pthread_mutex_lock(&lock);
    is_running = is_the_job = running;
    offer_count = 0;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&changed);
}

struct call {
    hs_job *job;
    void *context;
};

static void run_job(void *context)
{
    const struct call *call = context;
    call->job(call->context);
    set_running(false);
}

void hs_prefault_during(hs_job *job, void *context)
{
    set_running(true);
    hs_parallel_pair(run_job, serve_offers, &(struct call){job, context});
}
