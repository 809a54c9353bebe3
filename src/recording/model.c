#include "recording/model.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "recording/column_reader.h"

const struct fl_scope fl_other_scopes = { "(other scopes)", "", "", 0, FL_ORIGIN_API };

static const struct fl_attr *find(struct fl_attrs attrs, const char *key)
{
    for (size_t i = 0; i < attrs.count; i++)
        if (strcmp(attrs.items[i].key, key) == 0)
            return &attrs.items[i];
    return NULL;
}

int64_t fl_attrs_number(struct fl_attrs attrs, const char *key)
{
    const struct fl_attr *attr = find(attrs, key);
    return attr && attr->type != FL_ATTR_TEXT ? attr->number : FL_UNKNOWN;
}

const char *fl_attrs_text(struct fl_attrs attrs, const char *key, const char *fallback)
{
    const struct fl_attr *attr = find(attrs, key);
    return attr && attr->type == FL_ATTR_TEXT && attr->text ? attr->text : fallback;
}

const int64_t *fl_rows_values(const struct fl_rows *rows, size_t index)
{
    return rows->stored ? fl_columns_get(rows->stored, index + 1)
                        : rows->cells + index * rows->count;
}

static bool find_column(const struct fl_layout *layout, const char *name, size_t *index)
{
    for (size_t i = 0; i < layout->column_count; i++) {
        const char *other = layout->columns[i].name;
        if (other[0] == name[0] && strcmp(other, name) == 0) {
            *index = i;
            return true;
        }
    }
    return false;
}

const int64_t *fl_rows_column(const struct fl_rows *rows, const char *name)
{
    size_t index;
    return find_column(rows->layout, name, &index) ? fl_rows_values(rows, index) : NULL;
}

/* NULL if the column is absent or constant, and then *value is all that there is to know. */
static const int64_t *changing_column(const struct fl_rows *rows, const char *name, int64_t *value)
{
    size_t index;
    *value = FL_UNKNOWN;
    if (!rows->count || !find_column(rows->layout, name, &index) ||
        (rows->stored && fl_columns_constant(rows->stored, index + 1, value)))
        return NULL;
    return fl_rows_values(rows, index);
}

int64_t fl_rows_cell(const struct fl_rows *rows, const char *name, size_t row)
{
    const int64_t *values = fl_rows_column(rows, name);
    return values ? values[row] : FL_UNKNOWN;
}

int64_t fl_rows_latest(const struct fl_rows *rows, const char *name)
{
    int64_t value;
    const int64_t *values = changing_column(rows, name, &value);
    return values ? values[rows->count - 1] : value;
}

int64_t fl_rows_highest(const struct fl_rows *rows, const char *name, int64_t so_far)
{
    int64_t value;
    const int64_t *values = changing_column(rows, name, &value);
    for (size_t i = 0; values && i < rows->count; i++)
        value = fl_max(value, values[i]);
    return fl_max(value, so_far);
}

int64_t fl_real_to_number(double real)
{
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return isnan(real) ? FL_UNKNOWN : bits < 0 ? bits ^ INT64_MAX : bits;
}

double fl_number_to_real(int64_t number)
{
    int64_t bits = number < 0 ? number ^ INT64_MAX : number;
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}
