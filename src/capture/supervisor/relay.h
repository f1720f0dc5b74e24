/*
 * Gives the job each signal that was meant for it, once.
 *
 * The front, the supervisor and the job share a process group and a cgroup. So a signal from the terminal,
 * for the group or for every process of a batch job reaches all three, and needs no help. One that reaches
 * the front and not the supervisor was for the front alone, and is passed on. This is decided in a thread of
 * the supervisor that does nothing else.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/error.h"

/* What the two say to each other on their socket. */
struct hs_relay_message {
    enum {
        HS_RELAY_SIGNAL,    /* to the supervisor: the front got the signal `value` */
        HS_RELAY_STARTED,   /* to the front: the job's pid */
        HS_RELAY_STOPPED,   /* to the front: the signal that stopped the job */
        HS_RELAY_CONTINUED, /* to the front, just before it is sent SIGCONT */
    } kind;
    int value;
    pid_t sender;
};

struct hs_relay {
    /* Set by the caller, in a value that is otherwise zero. The job must stay unreaped. */
    int socket, wake;
    pid_t job, front;

    atomic_bool has_job_ended;  /* set by the caller */
    atomic_bool is_interrupted; /* the user wants no more waiting for the reports of a job that has ended */
    atomic_bool is_front_gone;

    int signals;
    int stop_signal;
    double front_runs_since; /* when it was first seen running beside a stopped job, or 0 */
    struct hs_witness {
        unsigned count;
        pid_t sender;
        double seconds;
    } witnessed[NSIG];
};

void hs_relay_send(int socket, struct hs_relay_message message);
/* The thread runs until the process ends, and writes to the eventfd `wake` when it sets a flag. */
struct hs_error *hs_relay_start(struct hs_relay *relay);
/* Stops and continues the front as the job does, which is how a shell learns of it. 0 if the job runs. */
void hs_relay_mirror(struct hs_relay *relay, int stop_signal);
/* The signals with which a user ends a program. */
bool hs_signal_is_interrupt(int signal);
