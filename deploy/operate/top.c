/* grid top: the terminal, and the loop. */
#include "commands.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "dashboard.h"

enum {
    DEFAULT_INTERVAL_MS = 1000,
    FIRST_INTERVAL_MS = 250,
    WIDTH_MIN = 10,
    PLAIN_WIDTH = 200,
    PLAIN_LINES = 1 << 20
};

static struct {
    bool is_live, has_keys;
    struct termios modes;
    json_t *before, *latest;
    struct grid_outcome failure;
} top;

/* The other screen, with no cursor and no wrapping. Ctrl-Z is off, as it would leave them so. */
static void enter(void)
{
    top.has_keys = tcgetattr(STDIN_FILENO, &top.modes) == 0;
    struct termios raw = top.modes;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VSUSP] = _POSIX_VDISABLE;
    if (top.has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    fputs("\033[?1049h\033[?25l\033[?7l", stdout);
}

static void leave(void)
{
    fputs("\033[?7h\033[?25h\033[?1049l", stdout);
    fflush(stdout);
    if (top.has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &top.modes);
}

static void draw(void)
{
    struct winsize size = {0};
    struct cli_screen screen = {
        .width = PLAIN_WIDTH, .lines_left = PLAIN_LINES, .is_live = top.is_live};
    if (top.is_live) {
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
        screen.width = size.ws_col ? GRID_MAX(size.ws_col, WIDTH_MIN) : 80;
        screen.lines_left = size.ws_row ? size.ws_row : 24;
    }
    if (top.failure.status != GRID_OK) {
        GRID_CLEANUP(grid_buffer_fini) struct grid_buffer text = {0};
        grid_text_escape(&text, grid_bytes_text(top.failure.message), "");
        cli_screen_line(&screen, grid_buffer_text(&text), true);
    } else {
        cli_dashboard_draw(&screen, json_object_get(top.before, "nodes"),
                           json_object_get(top.latest, "nodes"));
    }
    printf(!top.is_live        ? "%s"
           : screen.lines_left ? "\033[H%s\033[J"
                               : "\033[H%s",
           grid_buffer_text(&screen.text));
    fflush(stdout);
    grid_buffer_fini(&screen.text);
}

static enum grid_status refresh(struct cli *cli)
{
    json_t *metrics;
    grid_outcome_keep(&top.failure, cli_fetch(&metrics, grid_cluster_figures, cli->client));
    if (metrics) {
        json_decref(top.before);
        top.before = top.latest;
        top.latest = metrics;
    }
    return top.failure.status;
}

static void on_resize(int number)
{
    (void)number; /* it has only to interrupt the wait */
}

/* Returns whether to go on. */
static bool pause_for(uint64_t duration_ms)
{
    uint64_t until_ms = grid_deadline(grid_now_ms(), duration_ms);
    while (grid_now_ms() < until_ms && !cli_interruption()) {
        char key = 0;
        int ready = poll(&(struct pollfd){top.has_keys ? STDIN_FILENO : -1, POLLIN}, 1,
                         grid_timeout_until(until_ms, grid_now_ms()));
        if (ready > 0 && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q'))
            return false;
        if (ready < 0 && top.is_live && top.before)
            draw();
    }
    return !cli_interruption();
}

enum grid_status cli_top(struct cli *cli)
{
    uint64_t interval_ms = cli->interval_ms ? cli->interval_ms : DEFAULT_INTERVAL_MS;
    top.is_live = isatty(STDOUT_FILENO);
    uint64_t count = cli->count ? cli->count : top.is_live ? UINT64_MAX : 1;
    GRID_TRY(refresh(cli));
    cli_catch_interruptions();
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = on_resize}, NULL);
    if (top.is_live)
        enter();
    for (uint64_t i = 0;
         i < count && pause_for(i == 0 && top.is_live ? FIRST_INTERVAL_MS : interval_ms); i++) {
        if (refresh(cli) != GRID_OK && !top.is_live)
            break;
        if (i > 0 && !top.is_live)
            putchar('\n');
        draw();
    }
    if (top.is_live)
        leave();
    json_decref(top.before);
    json_decref(top.latest);
    return top.is_live ? GRID_OK : grid_outcome_raise(&top.failure);
}
