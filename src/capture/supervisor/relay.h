/*
 * Gives the job each signal that was meant for it, once.
 *
 * The proxy, the supervisor and the job share a process group and a cgroup. So a signal from the terminal,
 * for the group or for every process of a batch job reaches all three, and needs no help. One that reaches
 * the proxy and not the supervisor was for the proxy alone, and is passed on. This is decided in a thread of
 * the supervisor that does nothing else.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/error.h"

/* A message on the socket between the proxy and the supervisor. */
struct hs_relay_message {
    enum {
        HS_RELAY_SIGNAL,    /* to the supervisor: the proxy got the signal `value` */
        HS_RELAY_RUNNING,   /* to the supervisor: the proxy runs again after an HS_RELAY_STOPPED */
        HS_RELAY_STARTED,   /* to the proxy: the job's pid */
        HS_RELAY_STOPPED,   /* to the proxy: the signal that stopped the job */
        HS_RELAY_CONTINUED, /* to the proxy, just before it is sent SIGCONT */
    } kind;
    int value;
    pid_t sender;
    double seconds; /* when the proxy got the signal */
};

struct hs_relay {
    /* Set by the caller, in a value that is otherwise zero. The job must stay unreaped. */
    int socket, wake;
    pid_t job, proxy;

    atomic_bool has_job_ended;  /* set by the caller */
    atomic_bool is_interrupted; /* the user wants no more waiting for the reports of a job that has ended */
    atomic_bool is_proxy_gone;

    int signals;
    int stop_signal;
    atomic_uint open_stops;  /* each HS_RELAY_STOPPED that the proxy has not yet answered */
    double proxy_runs_since; /* when it was first seen running beside a stopped job, or 0 */
    struct hs_seen_signal {
        unsigned count;
        pid_t sender;
        double seconds;
    } seen[NSIG];
};

void hs_relay_send(int socket, struct hs_relay_message message);
/* The thread runs until the process ends, and writes to the eventfd `wake` when it sets a flag. */
struct hs_error *hs_relay_start(struct hs_relay *relay);
/* Stops and continues the proxy as the job does, which is how a shell learns of it. 0 if the job runs. */
void hs_relay_mirror(struct hs_relay *relay, int stop_signal);
/* The signals with which a user ends a program. */
bool hs_signal_is_interrupt(int signal);
