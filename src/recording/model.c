#include "recording/model.h"

#include <math.h>
#include <string.h>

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

const int64_t *fl_rows_column(const struct fl_rows *rows, const char *name)
{
    for (size_t i = 0; i < rows->layout->column_count; i++)
        if (strcmp(rows->layout->columns[i].name, name) == 0)
            return rows->values + i * rows->count;
    return NULL;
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
