#include "parsing/csv_header.h"

#include <string.h>
#include <strings.h>

static const char *skip_filler(const char *at)
{
    while (*at && (strchr(" \t\r\n_-.'#", *at) || *at & 0x80))
        at++;
    return at;
}

/* "Timestamp NS" and "timestampNs" name timestamp_ns. */
static bool is_same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        a = skip_filler(a);
        b = skip_filler(b);
        if (!*a || !*b || strncasecmp(a, b, 1) != 0)
            return !*a && !*b;
    }
}

const struct fl_csv_column *fl_csv_column_named(const struct fl_csv_wanted *wanted,
                                                struct fl_bytes cell)
{
    const struct fl_csv_column *alike = NULL;
    const char *name = skip_filler(cell.data);
    for (size_t i = 0; *name && i < wanted->count; i++) {
        if (strcmp(cell.data, wanted->columns[i].name) == 0)
            return &wanted->columns[i];
        if (!alike && is_same_name(name, wanted->columns[i].name))
            alike = &wanted->columns[i];
    }
    return alike;
}

bool fl_is_csv_header(const struct fl_csv_wanted *wanted, const struct fl_csv_row *row)
{
    size_t named = 0;
    for (size_t i = 0; !row->failure && i < row->filled; i++)
        named += fl_csv_column_named(wanted, fl_csv_cell(row, i)) != NULL;
    return named && named >= wanted->enough;
}

char fl_find_csv_header(const struct fl_csv_wanted *wanted, struct fl_bytes head,
                        struct fl_csv_row *row, size_t *start)
{
    char delimiters[] = ",,;\t|"; /* the first is for a line such as "sep=:" to set */
    size_t len;
    for (*start = 0; *start < head.len && *start < (size_t)FL_HEAD_SIZE; *start += len) {
        const char *line = head.data + *start;
        len = fl_first_line_len(line, head.len - *start);
        if (*line == '\r' || *line == '\n')
            continue;
        size_t quote = *line == '"';
        if (len > quote + 5 && strncasecmp(line + quote, "sep=", 4) == 0 &&
            !strchr("\r\n\"", line[quote + 4]))
            delimiters[0] = line[quote + 4];
        if (*line == '{' || *line == '[') /* JSON may hold a list of the same names */
            continue;
        char best = 0;
        size_t most = 0;
        for (const char *delimiter = delimiters; *delimiter; delimiter++) {
            fl_split_csv_row(row, line, len, *delimiter);
            if (row->count > most && fl_is_csv_header(wanted, row)) {
                most = row->count;
                best = *delimiter;
            }
        }
        if (best) {
            fl_split_csv_row(row, line, len, best);
            return best;
        }
    }
    return 0;
}

bool fl_has_csv_header(struct fl_bytes head, const struct fl_csv_column *columns, size_t count,
                       size_t enough)
{
    struct fl_csv_row row = { 0 };
    size_t start;
    bool found =
        fl_find_csv_header(&(struct fl_csv_wanted){ columns, count, enough }, head, &row, &start);
    fl_csv_row_free(&row);
    return found;
}
