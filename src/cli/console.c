#include "cli/console.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

#define QUIET_SECONDS 1.0
#define REDRAW_SECONDS 0.25
enum {
    GRACE_MICROSECONDS = 400000,
    LONGEST_LINE = 2000
};

static volatile sig_atomic_t interrupt;
static struct {
    double started, drawn;
    char stage[120];
    bool is_on_screen;
} meter;

static bool is_terminal(int file)
{
    const char *term = getenv("TERM");
    return isatty(file) && !(term && strcmp(term, "dumb") == 0);
}

bool hs_console_has_colour(int file)
{
    const char *no_color = getenv("NO_COLOR");
    return is_terminal(file) && !(no_color && *no_color);
}

size_t hs_console_width(int file)
{
    struct winsize size;
    return ioctl(file, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

static bool tick(void *context, const char *stage)
{
    (void)context;
    double now = hs_monotonic_seconds();
    if (!meter.started)
        meter.started = now;
    bool is_new = strncmp(stage, meter.stage, sizeof(meter.stage) - 1) != 0;
    if (now - meter.started < QUIET_SECONDS || (!is_new && now - meter.drawn < REDRAW_SECONDS) ||
        !is_terminal(STDERR_FILENO))
        return !interrupt;
    (void)fprintf(stderr, "\r\033[Kheapscope: %s (%.0f s)", stage, now - meter.started);
    meter.is_on_screen = true;
    meter.drawn = now;
    (void)snprintf(meter.stage, sizeof(meter.stage), "%s", stage);
    return !interrupt;
}

const struct hs_progress *hs_console_progress(void)
{
    static const struct hs_progress progress = {.tick = tick};
    return &progress;
}

static void note_interrupt(int number)
{
    interrupt = number;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = GRACE_MICROSECONDS}, NULL);
}

/* A stage that has not looked up from its work by now is ended where it stands. */
static void end_at_once(int number)
{
    (void)raise(interrupt ? interrupt : number);
}

void hs_console_catch_interrupts(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    /* A second signal finds the default action again, and ends the program at once. */
    const struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_at_once, .sa_flags = (int)SA_RESETHAND}, NULL);
    for (size_t index = 0; index < HS_COUNT(numbers); index++) {
        struct sigaction old;
        if (sigaction(numbers[index], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[index], &action, NULL);
    }
}

void hs_console_raise_interrupt(void)
{
    if (interrupt)
        (void)raise(interrupt);
}

void hs_console_clear(void)
{
    if (meter.is_on_screen)
        (void)fputs("\r\033[K", stderr);
    meter.is_on_screen = false;
}

/* Messages quote paths and arguments, which may hold anything. */
static void print_lines(const char *prefix, const char *lines)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_console_clear();
    do {
        size_t length = strcspn(lines, "\n");
        hs_text_append(&text, prefix);
        hs_text_append_inert(&text, lines, length, LONGEST_LINE);
        hs_text_append(&text, "\n");
        lines += length + (lines[length] == '\n');
        prefix = "  ";
    } while (*lines);
    (void)fputs(hs_text_string(&text), stderr);
}

void hs_console_note(const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    print_lines("heapscope: ", hs_text_string(&text));
}

void hs_console_error(const struct hs_error *error)
{
    print_lines("heapscope: ", error->message);
    if (error->remedy)
        print_lines("  ", error->remedy);
}
