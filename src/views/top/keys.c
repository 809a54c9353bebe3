#include "views/top/top.h"

enum {
    ESCAPE = 27,
    KEY_COLUMNS = 18,
};

static const char *const help[][2] = {
    { "Keys", NULL },
    { "t m c g n", "Sort by trend, memory, CPU, GPU memory or rank number" },
    { "r", "Reverse the order" },
    { "Tab, Shift-Tab", "Choose a table" },
    { "Up, Down, j, k", "Scroll it; also PgUp, PgDn, Home and End" },
    { "Enter, z", "Give it the whole screen, or take that back" },
    { "Space, p", "Pause the screen, or go on. The job is not touched" },
    { "h, ?", "This help" },
    { "q", "Quit" },
    { "", NULL },
    { "Columns", NULL },
    { "MEMORY", "Shared pages once, no page cache. A rank includes its workers" },
    { "HISTORY", "The most memory in each part of the last 30 minutes at most" },
    { "TREND", "A steady rise of the floor. A sawtooth or a plateau is none" },
    { "FULL IN", "Time to the limit; \"if it lasts\" while it may be loading" },
    { "STEP, EACH", "The job's step counter, and the time of one step" },
    { "SCOPE, FOR", "The open scopes, and the time in the innermost" },
    { "-", "Unknown, or does not apply" },
};

void fl_top_draw_help(struct fl_frame_text *frame)
{
    for (size_t i = 0; i < FL_COUNT(help); i++) {
        fl_frame_pad(frame, FL_STYLE_PLAIN, help[i][1] ? 1 : 0);
        fl_frame_put(frame, help[i][1] ? FL_STYLE_ACCENT : FL_STYLE_STRONG, help[i][0], SIZE_MAX);
        fl_frame_pad(frame, FL_STYLE_PLAIN, KEY_COLUMNS - 1);
        fl_frame_put(frame, FL_STYLE_PLAIN, help[i][1] ? help[i][1] : "", SIZE_MAX);
        fl_frame_end_line(frame);
    }
}

static void move_focus(struct fl_top *top, unsigned stride)
{
    for (size_t tried = 0; tried < FL_PANELS; tried++) {
        top->focus = (enum fl_top_panel)((top->focus + stride) % FL_PANELS);
        if (fl_top_rows(top, top->focus))
            break;
    }
    top->focus_chosen = true;
}

/* How far down a key goes. */
static int64_t distance(const struct fl_top *top, int key)
{
    int64_t page = fl_max((int64_t)top->views[top->focus].shown, 1);
    int64_t all = (int64_t)fl_top_rows(top, top->focus);
    const int64_t distances[][2] = {
        { FL_KEY_UP, -1 },         { 'k', -1 },
        { FL_KEY_DOWN, 1 },        { 'j', 1 },
        { FL_KEY_PAGE_UP, -page }, { FL_KEY_PAGE_DOWN, page },
        { FL_KEY_HOME, -all },     { FL_KEY_END, all },
    };
    for (size_t i = 0; i < FL_COUNT(distances); i++)
        if (distances[i][0] == key)
            return distances[i][1];
    return 0;
}

static void choose_order(struct fl_top *top, int key)
{
    static const char letters[FL_ORDERS] = { 't', 'm', 'c', 'g', 'n' };
    for (size_t i = 0; i < FL_ORDERS; i++) {
        if (key != letters[i])
            continue;
        top->order = (enum fl_top_order)i;
        top->reversed = false;
        for (size_t panel = 0; panel < FL_PANEL_ALERTS; panel++)
            top->views[panel].scrolled = 0;
    }
    top->reversed ^= key == 'r';
    fl_top_sort(top);
}

void fl_top_press(struct fl_top *top, int key)
{
    int64_t down = distance(top, key);
    top->draws = down ? top->draws : 0;
    if (top->helping || key == 'h' || key == '?')
        top->helping = !top->helping;
    else if (key == '\t' || key == FL_KEY_BACK_TAB)
        move_focus(top, key == '\t' ? 1 : FL_PANELS - 1);
    else if (key == '\n' || key == '\r' || key == 'z' || key == ESCAPE)
        top->zoomed = !top->zoomed && key != ESCAPE;
    else if (key == ' ' || key == 'p')
        top->paused = !top->paused;
    else if (down)
        top->views[top->focus].scrolled += top->focus < FL_PANEL_ALERTS ? down : -down;
    else
        choose_order(top, key);
}
