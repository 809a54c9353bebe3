/* A curve as the lists of a `series` answer. */
#include "base/array.h"
#include "base/clock.h"
#include "views/series/curve.h"

enum {
    NUMBER_BYTES = 32,
    SECOND_DIGITS = 9,
    FINER_THAN_STRETCH = 8, /* a stored time is at least so many times as exact */
};

/* Appends `scaled` divided by 10 to the power of `decimals`. */
static void put_fixed(struct fl_buffer *out, int64_t scaled, int decimals)
{
    char text[NUMBER_BYTES], *end = text + sizeof text, *at = end;
    uint64_t rest = scaled < 0 ? -(uint64_t)scaled : (uint64_t)scaled;
    for (; decimals && rest % 10 == 0; decimals--)
        rest /= 10;
    do {
        *--at = (char)('0' + rest % 10);
        rest /= 10;
        if (--decimals == 0)
            *--at = '.';
    } while (rest || decimals >= 0);
    if (scaled < 0)
        *--at = '-';
    fl_buffer_append(out, at, (size_t)(end - at));
}

void fl_put_value(struct fl_buffer *out, double value)
{
    double size = fabs(value), scale = 1;
    if (!(size < 1e18) || (size < 1e-9 && size > 0)) {
        fl_json_real(&(struct fl_json){ .out = out }, NULL, value);
        return;
    }
    int decimals = 0; /* for nine significant digits, which any float has */
    for (; size != (double)(int64_t)size && size * scale < 1e8; decimals++)
        scale *= 10;
    put_fixed(out, decimals ? llround(value * scale) : (int64_t)value, decimals);
}

enum list {
    TIMES,
    MINIMA,
    MAXIMA,
    LASTS,
    LISTS
};

struct lists {
    struct fl_buffer texts[LISTS];
    struct fl_curve_form form;
    int64_t grain; /* of times */
    bool ranges;   /* a minimum differs from its maximum */
};

static void put_point(struct lists *lists, const struct fl_curve_point *point)
{
    struct fl_buffer *texts = lists->texts;
    for (size_t i = 0; i < LISTS && texts[LASTS].len; i++)
        fl_buffer_byte(&texts[i], ',');
    int64_t time = point->time + lists->form.shift;
    put_fixed(&texts[TIMES], lists->grain > 1 ? time - time % lists->grain : time, SECOND_DIGITS);
    fl_put_value(&texts[MINIMA], point->min);
    fl_put_value(&texts[MAXIMA], point->max);
    fl_put_value(&texts[LASTS], fl_is_gap(point->last) ? point->min : point->last);
    lists->ranges |= point->min < point->max;
}

/* Extremes must not seem to last until a distant point, nor to fill a gap. Returns the end. */
static int64_t put_points(struct lists *lists, const struct fl_curve *curve)
{
    for (size_t i = 0; i < curve->count; i++) {
        const struct fl_curve_point *point = &curve->points[i];
        bool final = i + 1 == curve->count;
        if (final && fl_is_gap(point->max))
            return point->time;
        put_point(lists, point);
        if (final && fl_is_gap(point->last))
            return point->until;
        int64_t next = final ? curve->to : point[1].time;
        if (!curve->dots && (point->min != point->low || point->max != point->last) &&
            next - point->until > curve->width) {
            struct fl_curve_point held = fl_held_at(point, fl_max(point->until, point->time + 1));
            put_point(lists, &held);
        }
    }
    return curve->to;
}

void fl_curve_json(struct fl_json *json, const char *id, const struct fl_curve *curve,
                   struct fl_curve_form form)
{
    static const char *const keys[LISTS] = { "time_s", "min", "max", "last" };
    struct lists lists = { .form = form, .grain = 1 };
    while (form.stored && lists.grain * 10 <= curve->width / FINER_THAN_STRETCH)
        lists.grain *= 10;
    int64_t end = put_points(&lists, curve);
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", id);
    for (size_t i = 0; i < LISTS; i++) {
        if (!form.stored || lists.ranges || (i != MINIMA && i != MAXIMA)) {
            fl_json_open(json, keys[i], '[');
            fl_buffer_append(json->out, fl_buffer_text(&lists.texts[i]), lists.texts[i].len);
            fl_json_close(json, ']');
        }
        json->out->failed |= lists.texts[i].failed;
        fl_buffer_free(&lists.texts[i]);
    }
    fl_json_seconds(json, "end_s", end + form.shift);
    fl_json_close(json, '}');
    json->out->failed |= curve->failed;
}
