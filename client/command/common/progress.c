#include "client/command/common/options.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BAR_CELLS = 24 };
#define REDRAW_SECONDS 0.1
#define SENDING_SHARE 0.9 /* the rest stands for the wait that follows */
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

static double now_seconds(void) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    return (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
}

static void print_time_left(const struct progress *progress, double now) {
    double taken = now - progress->started_at, gained = progress->fraction - progress->start;
    if (taken < 1 || gained <= 0)
        return;
    double left = taken * (1 - progress->fraction) / gained;
    fprintf(stderr, left < 100 ? ", %.0f s left" : ", %.0f min left",
            left < 100 ? left : left / 60);
}

/* `share` is of the step. The bar never falls. */
static void draw(struct progress *progress, const char *stage, double share, bool is_moving) {
    double now = now_seconds();
    if (progress->total)
        share = (double)progress->done / (double)progress->total;
    progress->fraction = fmax(progress->fraction,
                              progress->start + fmin(share, 1) * (progress->end - progress->start));
    if (!progress->shown || (progress->drawn && now - progress->drawn_at < REDRAW_SECONDS))
        return;
    char bar[BAR_CELLS + 1] = "";
    memset(bar, '-', BAR_CELLS);
    memset(bar, '#', (size_t)(progress->fraction * BAR_CELLS));
    fprintf(stderr, ERASE_LINE "%-18s [%s] %3.0f%% ", progress->label, bar,
            100 * progress->fraction);
    if (progress->total)
        fprintf(stderr, "%zu/%zu", progress->done, progress->total);
    else
        fputs(stage, stderr);
    if (progress->total || is_moving)
        print_time_left(progress, now);
    progress->drawn = true;
    progress->drawn_at = now;
}

void progress_part(struct session *session, const char *label, size_t done, size_t total,
                   double end) {
    const char *terminal = getenv("TERM");
    struct progress *progress = &session->progress;
    progress_clear(session);
    if (!progress->label || strcmp(label, progress->label) != 0) {
        progress->start = progress->fraction;
        progress->started_at = now_seconds();
    }
    progress->shown = isatty(STDERR_FILENO) && !option(session, "quiet") &&
                      !(terminal && !strcmp(terminal, "dumb"));
    progress->label = label;
    progress->done = done;
    progress->total = total;
    progress->end = end;
    draw(progress, "", 0, false);
}

void progress_step(struct session *session, const char *label, size_t done, size_t total) {
    progress_part(session, label, done, total, 1);
}

bool progress_update(void *context, enum raymill_stage stage, double fraction) {
    static const char *const stages[] = {[RAYMILL_SENDING] = "sending",
                                         [RAYMILL_WAITING] = "waiting",
                                         [RAYMILL_RUNNING] = "running",
                                         [RAYMILL_RECEIVING] = "receiving"};
    struct session *session = context;
    if (session->closing)
        return true;
    /* A job's time goes to its running. Any other request's goes to its sending or its receiving.
     */
    bool counts = session->progress.is_polled ? stage == RAYMILL_RUNNING : stage != RAYMILL_WAITING;
    double share = stage == RAYMILL_SENDING ? SENDING_SHARE * fraction : fraction;
    draw(&session->progress, stages[stage], counts ? share : 0, counts);
    return !signal_number;
}
