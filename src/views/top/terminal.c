#include "views/top/terminal.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/shortage.h"
#include "views/top/curses.h"
#include "views/top/top.h"

enum {
    ESCAPE_MILLISECONDS = 100,
    CONTROL_L = 12,
};

static const int handled[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH, SIGCONT };
static volatile sig_atomic_t ending, suspending, resized;
static const struct fl_curses *in_use;

static const struct {
    int attributes;
    short color; /* or 0 */
} looks[FL_STYLES] = {
    [FL_STYLE_STRONG] = { FL_CURSES_BOLD, 0 },
    [FL_STYLE_FAINT] = { FL_CURSES_DIM, 0 },
    [FL_STYLE_BAR] = { FL_CURSES_REVERSE, 0 },
    [FL_STYLE_GOOD] = { 0, FL_CURSES_GREEN },
    [FL_STYLE_WARNING] = { 0, FL_CURSES_YELLOW },
    [FL_STYLE_DANGER] = { FL_CURSES_BOLD, FL_CURSES_RED },
    [FL_STYLE_ACCENT] = { 0, FL_CURSES_CYAN },
};

static void note_signal(int number)
{
    if (number == SIGTSTP)
        suspending = true;
    else if (number == SIGWINCH || number == SIGCONT)
        resized = true;
    else
        ending = number;
}

/* One that is ignored, as under nohup, stays so. */
static void set_handlers(void (*handler)(int))
{
    for (size_t i = 0; i < FL_COUNT(handled); i++) {
        struct sigaction old, new = { .sa_handler = handler, .sa_flags = SA_RESTART };
        if (!sigaction(handled[i], NULL, &old) &&
            (old.sa_handler != SIG_IGN || handled[i] == SIGWINCH))
            sigaction(handled[i], &new, NULL);
    }
}

static void take_size(struct fl_terminal *terminal)
{
    const struct fl_curses *curses = terminal->curses;
    struct winsize size = { 0 };
    if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col) {
        curses->resizeterm(size.ws_row, size.ws_col);
        curses->wresize(terminal->window, size.ws_row, size.ws_col);
    }
    curses->clearok(terminal->window, true);
    terminal->screen.width = (size_t)fl_min(curses->getmaxx(terminal->window), FL_WIDEST);
    terminal->screen.height = (size_t)curses->getmaxy(terminal->window);
}

static void prepare(struct fl_terminal *terminal)
{
    const struct fl_curses *curses = terminal->curses;
    curses->cbreak();
    curses->noecho();
    curses->curs_set(0);
    curses->set_escdelay(ESCAPE_MILLISECONDS);
    curses->keypad(terminal->window, true);
    curses->nodelay(terminal->window, true);
    terminal->screen.color =
        terminal->screen.color && !curses->start_color() && !curses->use_default_colors();
    for (short i = 0; terminal->screen.color && i < (short)FL_STYLES; i++)
        if (looks[i].color)
            curses->init_pair(i, looks[i].color, -1);
    take_size(terminal);
}

static void restore(void)
{
    in_use->endwin();
}

bool fl_terminal_open(struct fl_terminal *terminal)
{
    const struct fl_curses *curses = isatty(STDOUT_FILENO) ? fl_curses_load() : NULL;
    if (!curses)
        return false;
    terminal->curses = curses;
    /* Standard input may be the recording. */
    terminal->keys = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
    set_handlers(note_signal); /* first, or curses would set its own */
    bool started = terminal->keys && curses->newterm(NULL, stdout, terminal->keys);
    terminal->window = started && curses->tigetstr("cup") ? curses->newwin(0, 0, 0, 0) : NULL;
    if (terminal->window) {
        in_use = curses;
        fl_tidy_at_shortage(restore);
        prepare(terminal);
        return true;
    }
    if (started)
        curses->endwin();
    set_handlers(SIG_DFL);
    return false;
}

void fl_terminal_show(struct fl_terminal *terminal, const struct fl_frame_text *frame)
{
    const struct fl_curses *curses = terminal->curses;
    int line = 0;
    curses->werase(terminal->window);
    for (const unsigned char *at = (const unsigned char *)fl_buffer_text(&frame->text); *at;) {
        int len = 0;
        while (at[len] >= ' ')
            len++;
        if (len)
            curses->waddnstr(terminal->window, (const char *)at, len);
        else if (*at == '\n')
            curses->wmove(terminal->window, ++line, 0);
        else
            curses->wattrset(
                terminal->window,
                looks[*at].attributes |
                    (terminal->screen.color && looks[*at].color ? *at << FL_CURSES_PAIR_SHIFT : 0));
        at += len ? len : 1;
    }
    curses->wrefresh(terminal->window);
}

static void suspend(struct fl_terminal *terminal)
{
    suspending = false;
    fl_tidy_at_shortage(NULL);
    terminal->curses->endwin();
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    signal(SIGTSTP, note_signal);
    resized = true; /* the next refresh takes the terminal back */
}

static int translate(int key)
{
    static const int keys[][2] = {
        { FL_CURSES_UP, FL_KEY_UP },
        { FL_CURSES_DOWN, FL_KEY_DOWN },
        { FL_CURSES_PREVIOUS_PAGE, FL_KEY_PAGE_UP },
        { FL_CURSES_NEXT_PAGE, FL_KEY_PAGE_DOWN },
        { FL_CURSES_HOME, FL_KEY_HOME },
        { FL_CURSES_END, FL_KEY_END },
        { FL_CURSES_BACK_TAB, FL_KEY_BACK_TAB },
        { FL_CURSES_RESIZE, FL_TERMINAL_CHANGED },
    };
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (keys[i][0] == key)
            return keys[i][1];
    return key;
}

/* False if the terminal has hung up. */
static bool await_event(const struct fl_terminal *terminal, int64_t time)
{
    struct pollfd keys = { fileno(terminal->keys), POLLIN, 0 };
    const struct timespec timeout = fl_timespec(time);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (!ending && !suspending && !resized)
        ppoll(&keys, 1, &timeout, &before);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !(keys.revents & (POLLHUP | POLLERR | POLLNVAL));
}

int fl_terminal_wait(struct fl_terminal *terminal, int64_t deadline)
{
    for (;;) {
        if (suspending && !ending)
            suspend(terminal);
        if (ending)
            return FL_TERMINAL_QUIT;
        if (resized) {
            resized = false;
            take_size(terminal);
            return FL_TERMINAL_CHANGED;
        }
        int key = terminal->curses->wgetch(terminal->window);
        if (key == CONTROL_L)
            resized = true;
        else if (key >= 0)
            return translate(key);
        int64_t left = deadline - fl_now();
        if (left <= 0)
            return FL_TERMINAL_TIME_UP;
        if (!await_event(terminal, left))
            return FL_TERMINAL_QUIT;
    }
}

void fl_terminal_close(struct fl_terminal *terminal)
{
    terminal->curses->endwin();
    set_handlers(SIG_DFL);
    if (ending)
        raise(ending);
}
