#include "client/command/common/options.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BAR_CELLS = 24 };
#define REDRAW_SECONDS 0.1
#define ERASE_LINE "\r\033[K"

static volatile sig_atomic_t signal_number;

static void on_signal(int number) {
    signal_number = number;
}

/* The first signal lets the command clean up; a second one ends it. */
void catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

int caught_signal(void) {
    return signal_number;
}

void progress_clear(struct session *session) {
    if (session->progress.drawn)
        fputs(ERASE_LINE, stderr);
    session->progress.drawn = false;
}

static void draw(struct progress *progress, const char *stage, double fraction) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    if (!progress->shown || (progress->drawn && now - progress->drawn_at < REDRAW_SECONDS))
        return;
    if (progress->total)
        fraction = (double)progress->done / (double)progress->total;
    fraction = fraction > 1 ? 1 : fraction > 0 ? fraction : 0;
    char bar[BAR_CELLS + 1] = "";
    memset(bar, '-', BAR_CELLS);
    memset(bar, '#', (size_t)(fraction * BAR_CELLS));
    fprintf(stderr, ERASE_LINE "%-18s [%s] %3.0f%% ", progress->label, bar, 100 * fraction);
    if (progress->total)
        fprintf(stderr, "%zu/%zu", progress->done, progress->total);
    else
        fputs(stage, stderr);
    progress->drawn = true;
    progress->drawn_at = now;
}

void progress_step(struct session *session, const char *label, size_t done, size_t total) {
    const char *terminal = getenv("TERM");
    progress_clear(session);
    session->progress = (struct progress){
        .shown = isatty(STDERR_FILENO) && !option(session, "quiet") &&
                 !(terminal && !strcmp(terminal, "dumb")),
        .label = label,
        .done = done,
        .total = total,
    };
    draw(&session->progress, "", 0);
}

bool progress_update(void *context, enum raymill_stage stage, double fraction) {
    static const char *const stages[] = {[RAYMILL_SENDING] = "sending",
                                         [RAYMILL_WAITING] = "waiting",
                                         [RAYMILL_RUNNING] = "running",
                                         [RAYMILL_RECEIVING] = "receiving"};
    struct session *session = context;
    if (session->closing)
        return true;
    draw(&session->progress, stages[stage], fraction);
    return !signal_number;
}
