/* Splits a memory_logger log into rows, as the logger wrote it or as a spreadsheet saved it. */
#ifndef FL_MOOSE_PARSER_H
#define FL_MOOSE_PARSER_H
#include "parsing/csv_numbers.h"
#include "views/moose/row.h"

enum {
    FL_MOOSE_FIELDS = 6
};

/* Start with `{ 0 }`, then learn the dialect. */
struct fl_moose_parser {
    char delimiter, quote;
    bool only_returns; /* its line ends were turned into CR */
    struct fl_number_style numbers;
    struct fl_buffer fields[FL_MOOSE_FIELDS];
};
void fl_moose_parser_free(struct fl_moose_parser *parser);

struct fl_moose_parsed {
    struct fl_moose_row row; /* lasts until the next */
    const char *failure;     /* a phrase, or NULL */
    size_t len;              /* with the line end */
    bool ran_out;            /* more of the file may change the result */
    bool rounded;            /* a number has lost digits */
    bool coarse;             /* the time has no microseconds */
    bool cut_into_cells;     /* its texts, by a spreadsheet that did not know `|` */
};

/* The row at the start of a text. */
struct fl_moose_parsed fl_moose_parse(struct fl_moose_parser *parser, struct fl_bytes text);

/* Sets the dialect by the start of a file. Returns the time of its first row, or FL_UNKNOWN if it
 * is no such log. */
int64_t fl_moose_learn_dialect(struct fl_moose_parser *parser, struct fl_bytes head);
#endif
