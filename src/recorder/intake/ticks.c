#include "recorder/intake/ticks.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"

#define CLOCKSOURCE "/sys/devices/system/clocksource/clocksource0/"

#ifdef __x86_64__
static bool has_word(const char *text, const char *word)
{
    size_t len = strlen(word);
    for (const char *at = text; (at = strstr(at, word)); at += len)
        if ((at == text || at[-1] == ' ') && strchr(" \n", at[len]))
            return true;
    return false;
}

static bool counter_is_trusted(void)
{
    char text[8192];
    if (fl_read_small(AT_FDCWD, CLOCKSOURCE "current_clocksource", text, sizeof text) <= 0)
        return false;
    if (has_word(text, "tsc"))
        return true;
    if (!has_word(text, "kvm-clock") && !has_word(text, "xen") &&
        !has_word(text, "hyperv_clocksource_tsc_page"))
        return false;
    /* The kernel takes a counter off this list once it has seen it drift or differ by core. */
    return fl_read_small(AT_FDCWD, CLOCKSOURCE "available_clocksource", text, sizeof text) > 0 &&
           has_word(text, "tsc") &&
           fl_read_small(AT_FDCWD, "/proc/cpuinfo", text, sizeof text) > 0 &&
           has_word(text, "constant_tsc") && has_word(text, "nonstop_tsc");
}
#else
static bool counter_is_trusted(void)
{
    return false;
}
#endif

enum fl_ring_clock fl_ticks_best_clock(void)
{
    const char *wish = getenv("FLOODLINE_CLOCK");
    bool refused = wish && strcmp(wish, "monotonic") == 0;
    return !refused && counter_is_trusted() ? FL_CLOCK_COUNTER : FL_CLOCK_MONOTONIC;
}

static uint64_t ticks_in_order(enum fl_ring_clock clock)
{
#ifdef __x86_64__
    __builtin_ia32_lfence();
#endif
    return fl_ring_ticks(clock);
}

/* Of several tries, the one that was least interrupted. */
struct fl_tick_point fl_ticks_read_point(enum fl_ring_clock clock)
{
    int64_t now = fl_now();
    struct fl_tick_point best = { (uint64_t)now, now };
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; clock == FL_CLOCK_COUNTER && i < 8; i++) {
        uint64_t before = ticks_in_order(clock);
        now = fl_now();
        uint64_t width = ticks_in_order(clock) - before;
        if (width <= narrowest) {
            narrowest = width;
            best = (struct fl_tick_point){ before + width / 2, now };
        }
    }
    return best;
}
