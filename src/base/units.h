/* Sizes, times and signals as people type and read them. */
#ifndef FL_UNITS_H
#define FL_UNITS_H
#include <stdbool.h>
#include <stdint.h>

#define FL_KIB INT64_C(1024)
#define FL_MIB (FL_KIB * 1024)
#define FL_GIB (FL_MIB * 1024)

/* A reading that could not be taken. It is never zero, and is below every real value. */
#define FL_UNKNOWN INT64_MIN

static inline int64_t fl_or(int64_t value, int64_t fallback)
{
    return value == FL_UNKNOWN ? fallback : value;
}

static inline double fl_percent(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* "2G", "1.5GiB", "512 mb", "4096": every suffix is a power of 1024. */
bool fl_parse_size(const char *text, int64_t *bytes);
/* "500ms", "1h30m", "2d", "0.25": a bare number is seconds. */
bool fl_parse_duration(const char *text, int64_t *nanoseconds);

/* Returned by value so that `fl_size(n).text` can be an argument of printf. */
struct fl_label {
    char text[32];
};
struct fl_label fl_size(int64_t bytes);           /* "21.3 GiB", or "?" */
struct fl_label fl_stormlog_size(int64_t bytes);  /* "21.30 GB" for the same, "0 B" or "?" */
struct fl_label fl_duration(int64_t nanoseconds); /* "2h14m", "3.1s", "40ms", or "?" */
struct fl_label fl_figure(int64_t value, const char *unit); /* "82 C", or "?" */
struct fl_label fl_signal_name(int signal);                 /* "SIGKILL" */
#endif
