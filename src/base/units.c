#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/clock.h"

#define MINUTE (60 * FL_SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct decimal {
    int64_t whole;
    double fraction;
};

/* Not strtod, which follows the locale and takes signs, exponents, hexadecimal and "nan". */
static bool take_decimal(const char **cursor, struct decimal *number)
{
    const char *at = *cursor;
    size_t digits = 0;
    *number = (struct decimal){ 0 };
    for (; isdigit((unsigned char)*at); at++, digits++)
        if (__builtin_mul_overflow(number->whole, 10, &number->whole) ||
            __builtin_add_overflow(number->whole, *at - '0', &number->whole))
            return false;
    if (*at == '.') {
        double place = 1;
        for (at++; isdigit((unsigned char)*at); at++, digits++) {
            place /= 10;
            number->fraction += (*at - '0') * place;
        }
    }
    *cursor = at + strspn(at, " ");
    return digits > 0;
}

static bool add_scaled(int64_t *total, struct decimal number, int64_t unit)
{
    int64_t whole;
    int64_t part = (int64_t)(number.fraction * (double)unit + 0.5);
    return !__builtin_mul_overflow(number.whole, unit, &whole) &&
           !__builtin_add_overflow(*total, whole, total) &&
           !__builtin_add_overflow(*total, part, total);
}

/* 0 if `suffix` is no unit of size. */
static int64_t size_unit(const char *suffix)
{
    static const char prefixes[] = "kmgtp";
    if (!*suffix || !strcasecmp(suffix, "b"))
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*suffix));
    const char *rest = suffix + 1;
    if (*rest == 'i' || *rest == 'I')
        rest++;
    if (!prefix || (*rest && strcasecmp(rest, "b") != 0))
        return 0;
    return FL_KIB << (10 * (prefix - prefixes));
}

bool fl_parse_size(const char *text, int64_t *bytes)
{
    struct decimal number;
    if (!take_decimal(&text, &number))
        return false;
    int64_t unit = size_unit(text);
    int64_t total = 0;
    if (!unit || !add_scaled(&total, number, unit))
        return false;
    *bytes = total;
    return true;
}

/* 0 if no unit of time comes next. */
static int64_t take_time_unit(const char **cursor)
{
    static const struct {
        const char *name;
        int64_t value;
    } units[] = {
        { "ns", 1 },
        { "us", FL_MICROSECOND },
        { "ms", FL_MILLISECOND },
        { "s", FL_SECOND },
        { "min", MINUTE },
        { "m", MINUTE },
        { "h", HOUR },
        { "d", DAY },
    };
    for (size_t i = 0; i < FL_COUNT(units); i++) {
        size_t len = strlen(units[i].name);
        if (!strncmp(*cursor, units[i].name, len)) {
            *cursor += len;
            return units[i].value;
        }
    }
    return 0;
}

bool fl_parse_duration(const char *text, int64_t *nanoseconds)
{
    int64_t total = 0;
    int64_t previous_unit = INT64_MAX;
    do {
        struct decimal number;
        if (!take_decimal(&text, &number))
            return false;
        bool bare = !*text && previous_unit == INT64_MAX;
        int64_t unit = bare ? FL_SECOND : take_time_unit(&text);
        if (!unit || unit >= previous_unit || !add_scaled(&total, number, unit))
            return false;
        previous_unit = unit;
    } while (*text);
    *nanoseconds = total;
    return true;
}

__attribute__((format(printf, 1, 2))) static struct fl_label label(const char *format, ...)
{
    struct fl_label result;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct fl_label fl_size(int64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    if (bytes == FL_UNKNOWN)
        return label("?");
    double value = (double)imaxabs(bytes);
    size_t unit = 0;
    for (; value >= 1023.5; unit++)
        value /= 1024;
    int decimals = unit > 0 && value < 99.95;
    return label("%s%.*f %s", bytes < 0 ? "-" : "", decimals, value, units[unit]);
}

struct fl_label fl_stormlog_size(int64_t bytes)
{
    static const char *const units[] = { "B", "KB", "MB", "GB", "TB", "PB" };
    if (bytes == FL_UNKNOWN || !bytes)
        return label("%s", bytes ? "?" : "0 B");
    double amount = (double)bytes;
    size_t unit = 0;
    for (; (amount >= 1024 || amount <= -1024) && unit + 1 < FL_COUNT(units); unit++)
        amount /= 1024;
    return label("%.2f %s", amount, units[unit]);
}

struct fl_label fl_duration(int64_t nanoseconds)
{
    if (nanoseconds == FL_UNKNOWN)
        return label("?");
    const char *sign = nanoseconds < 0 ? "-" : "";
    int64_t time = imaxabs(nanoseconds);
    if (time == 0)
        return label("0s");
    if (time < FL_MICROSECOND)
        return label("%s%dns", sign, (int)time);
    if (time < FL_MILLISECOND)
        return label("%s%dus", sign, (int)(time / FL_MICROSECOND));
    if (time < FL_SECOND - FL_MILLISECOND / 2)
        return label("%s%.0fms", sign, (double)time / FL_MILLISECOND);
    if (time < MINUTE - 50 * FL_MILLISECOND)
        return label("%s%.1fs", sign, fl_seconds(time));
    int64_t seconds = time / FL_SECOND + (time % FL_SECOND >= FL_SECOND / 2);
    int minutes = (int)(seconds / 60);
    int hours = minutes / 60;
    if (hours == 0)
        return label("%s%dm%02ds", sign, minutes, (int)(seconds % 60));
    if (hours < 24)
        return label("%s%dh%02dm", sign, hours, minutes % 60);
    return label("%s%dd%02dh", sign, hours / 24, hours % 24);
}

struct fl_label fl_figure(int64_t value, const char *unit)
{
    struct fl_label label = { "?" };
    if (value != FL_UNKNOWN)
        snprintf(label.text, sizeof label.text, "%" PRId64 "%s", value, unit);
    return label;
}

struct fl_label fl_signal_name(int signal)
{
    /* glibc has sigabbrev_np only from 2.32. */
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),    NAMED(SIGQUIT), NAMED(SIGILL),   NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),    NAMED(SIGFPE),  NAMED(SIGKILL),  NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2),   NAMED(SIGPIPE), NAMED(SIGALRM),  NAMED(SIGTERM),
        NAMED(SIGCHLD), NAMED(SIGSTKFLT), NAMED(SIGCONT), NAMED(SIGSTOP),  NAMED(SIGTSTP),
        NAMED(SIGTTIN), NAMED(SIGTTOU),   NAMED(SIGURG),  NAMED(SIGXCPU),  NAMED(SIGXFSZ),
        NAMED(SIGPROF), NAMED(SIGVTALRM), NAMED(SIGIO),   NAMED(SIGWINCH), NAMED(SIGPWR),
        NAMED(SIGSYS),
    };
#undef NAMED
    if (signal > 0 && (size_t)signal < FL_COUNT(names) && names[signal])
        return label("%s", names[signal]);
    if (signal >= SIGRTMIN && signal <= SIGRTMAX)
        return label("SIGRTMIN+%d", signal - SIGRTMIN);
    return label("signal %d", signal);
}
