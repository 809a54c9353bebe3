/* A curve as the lists of a `series` answer. */
#include "base/array.h"
#include "base/units.h"
#include "views/series/curve.h"

enum {
    NUMBER_BYTES = 32,
    SECOND_DIGITS = 9,
    STORED_DIGITS = 5,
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
    int64_t time;  /* of the latest point */
    int64_t end;   /* where a gap began that nothing has followed yet; or FL_UNKNOWN */
    int64_t grain; /* to which times are rounded; values are too if it is above 1 */
    double peak;   /* is never rounded */
    bool ranges;   /* minima and maxima are written */
};

double fl_significant(double value, int digits)
{
    double size = fabs(value), step = 1, most = 1;
    for (; digits > 0; digits--)
        most *= 10;
    while (size >= most * step && size < 1e18)
        step *= 10;
    return step > 1 ? (double)(int64_t)(value / step + copysign(0.5, value)) * step : value;
}

static double shown(const struct lists *lists, double value)
{
    if (lists->grain == 1 || value == lists->peak || isinf(value))
        return value;
    double rounded = fl_significant(value, STORED_DIGITS);
    return rounded < lists->peak ? rounded : lists->peak;
}

static void put_numbers(struct lists *lists, const struct fl_curve_point *point)
{
    struct fl_buffer *texts = lists->texts;
    int64_t time = point->time + lists->form.shift, rounded = time - time % lists->grain;
    for (size_t i = 0; i < LISTS && lists->time != FL_UNKNOWN; i++)
        fl_buffer_byte(&texts[i], ',');
    lists->time = rounded > lists->time ? rounded : fl_max(time, lists->time + 1);
    put_fixed(&texts[TIMES], lists->time, SECOND_DIGITS);
    if (lists->ranges) {
        fl_put_value(&texts[MINIMA], shown(lists, point->min));
        fl_put_value(&texts[MAXIMA], shown(lists, point->max));
    }
    fl_put_value(&texts[LASTS], shown(lists, fl_is_gap(point->last) ? point->min : point->last));
}

static void put_point(struct lists *lists, struct fl_curve_point point)
{
    if (fl_is_gap(point.max)) {
        lists->end = fl_or(lists->end, point.time);
        return;
    }
    if (lists->end != FL_UNKNOWN && lists->time != FL_UNKNOWN) {
        struct fl_curve_point gap = fl_gap_at(lists->end);
        put_numbers(lists, &gap);
    }
    lists->end = FL_UNKNOWN;
    put_numbers(lists, &point);
}

/* Extremes must not seem to last until a distant point, nor to fill a gap. */
static void put_points(struct lists *lists, const struct fl_curve *curve)
{
    for (lists->grain = 1;
         lists->form.stored && lists->grain * 10 <= curve->width / FINER_THAN_STRETCH;)
        lists->grain *= 10;
    if (!curve->dots && (!curve->count || curve->points->time > curve->from))
        put_point(lists, fl_gap_at(curve->from));
    for (size_t i = 0; i < curve->count; i++) {
        const struct fl_curve_point *point = &curve->points[i];
        bool final = i + 1 == curve->count;
        put_point(lists, *point);
        if (!curve->dots && (point->min != point->low || point->max != point->last) &&
            ((final ? curve->to : point[1].time) - point->until > curve->width ||
             (final && fl_is_gap(point->last))))
            put_point(lists, fl_held_at(point, fl_max(point->until, point->time + 1)));
    }
}

static void put_part(struct lists *lists, const struct fl_curve *curve, int64_t from, int64_t to)
{
    struct fl_curve part = fl_curve_begin(from, to, INT64_MAX, curve->dots);
    if (from > to)
        return;
    fl_curve_copy(&part, curve);
    part.width = curve->width;
    put_points(lists, &part);
    lists->texts[TIMES].failed |= part.failed;
    fl_curve_free(&part);
}

void fl_spliced_json(struct fl_json *json, const char *id, const struct fl_curve *curve,
                     const struct fl_curve *close_ups, size_t count, struct fl_curve_form form)
{
    static const char *const keys[LISTS] = { "time_s", "min", "max", "last" };
    struct lists lists = {
        .form = form, .time = FL_UNKNOWN, .end = FL_UNKNOWN, .peak = fl_curve_peak(curve)
    };
    lists.ranges = !form.stored || count;
    for (size_t i = 0; i < curve->count && !lists.ranges; i++)
        lists.ranges = curve->points[i].min < curve->points[i].max;
    for (size_t i = 0; i < count; i++) {
        put_part(&lists, curve, i ? close_ups[i - 1].to + 1 : curve->from, close_ups[i].from - 1);
        put_points(&lists, &close_ups[i]);
    }
    if (count)
        put_part(&lists, curve, close_ups[count - 1].to + 1, curve->to);
    else
        put_points(&lists, curve);
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", id);
    for (size_t i = 0; i < LISTS; i++) {
        if (lists.ranges || (i != MINIMA && i != MAXIMA)) {
            fl_json_open(json, keys[i], '[');
            fl_buffer_append(json->out, fl_buffer_text(&lists.texts[i]), lists.texts[i].len);
            fl_json_close(json, ']');
        }
        json->out->failed |= lists.texts[i].failed;
        fl_buffer_free(&lists.texts[i]);
    }
    fl_json_seconds(json, "end_s", fl_max(fl_or(lists.end, curve->to) + form.shift, lists.time));
    fl_json_close(json, '}');
    json->out->failed |= curve->failed;
}

void fl_curve_json(struct fl_json *json, const char *id, const struct fl_curve *curve,
                   struct fl_curve_form form)
{
    fl_spliced_json(json, id, curve, NULL, 0, form);
}
