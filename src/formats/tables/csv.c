/* Tables as CSV: UTF-8, commas, a header row, and RFC 4180's quotes. */
#include <errno.h>
#include <math.h>

#include "formats/tables/exporting.h"

struct sheet {
    struct fl_export *export;
    const struct fl_table *table;
    struct fl_buffer *out;
    struct fl_last_text last[FL_MAX_TABLE_COLUMNS];
};

/* Spreadsheets may trim spaces, and take full-width signs for plain ones. Apostrophes are passed
 * over too, so that the one that is added can be taken off again. */
static bool could_be_formula(const char *text)
{
    uint32_t c;
    if (!fl_utf8_next(text + strspn(text, " '"), &c))
        return false;
    if (c >= 0xff01 && c <= 0xff5e)
        c -= 0xfee0;
    return c && c < 0x80 && strchr("=+-@\t\r\n", (int)c);
}

void fl_put_csv_text(struct fl_buffer *out, const char *text)
{
    bool formula = could_be_formula(text);
    /* Some spreadsheets also divide at semicolons and tabs. */
    bool quoted = formula || !*text || strpbrk(text, ",\"\r\n;\t");
    fl_buffer_puts(out, formula ? "\"'" : quoted ? "\"" : "");
    while (*text) {
        uint32_t c;
        size_t plain = 0, len;
        while ((len = fl_utf8_next(text + plain, &c)) && c && c != '"')
            plain += len;
        fl_buffer_append(out, text, plain);
        text += plain;
        if (*text)
            fl_buffer_puts(out, *text++ == '"' ? "\"\"" : "\xef\xbf\xbd");
    }
    fl_buffer_puts(out, quoted ? "\"" : "");
}

static void put_text_for_terminal(struct fl_buffer *out, const char *text)
{
    struct fl_buffer shown = { 0 };
    fl_text_for_terminal(&shown, text, SIZE_MAX / 2);
    fl_put_csv_text(out, fl_buffer_text(&shown));
    out->failed |= shown.failed;
    fl_buffer_free(&shown);
}

static void put_number(struct fl_buffer *out, enum fl_cell_type type, struct fl_cell cell)
{
    if (type == FL_CELL_FLAG)
        fl_buffer_puts(out, cell.number ? "true" : "false");
    else if (cell.real && isinf(fl_number_to_real(cell.number)))
        fl_buffer_puts(out, fl_number_to_real(cell.number) < 0 ? "-inf" : "inf");
    else
        fl_put_cell_number(out, cell);
}

static bool take_row(void *context, const struct fl_cell *cells)
{
    struct sheet *sheet = context;
    size_t count = sheet->table->column_count;
    for (size_t i = 0; i < count; i++) {
        enum fl_cell_type type = sheet->table->columns[i].type;
        if (!fl_cell_is_text(type) && cells[i].number != FL_UNKNOWN)
            put_number(sheet->out, type, cells[i]);
        else if (fl_cell_is_text(type) && cells[i].text)
            fl_put_repeated(sheet->out, &sheet->last[i], cells[i].text,
                            sheet->export->on_terminal ? put_text_for_terminal : fl_put_csv_text);
        fl_buffer_byte(sheet->out, i + 1 < count ? ',' : '\n');
    }
    return fl_export_drain(sheet->export);
}

static int write_sheet(struct fl_export *export, struct fl_table_source *source,
                       const struct fl_table *table, bool by_default)
{
    struct fl_buffer meaning = { 0 };
    fl_buffer_printf(&meaning, "the table %s%s", table->name,
                     by_default ? "; --table NAME or a folder gives the others" : "");
    struct sheet sheet = { .export = export,
                           .table = table,
                           .out = fl_export_file(export, table->name, fl_buffer_text(&meaning)) };
    fl_buffer_free(&meaning);
    for (size_t i = 0; i < table->column_count; i++)
        fl_buffer_printf(sheet.out, "%s%c", table->columns[i].name,
                         i + 1 < table->column_count ? ',' : '\n');
    int result = fl_table_fill(source, table, (struct fl_row_sink){ take_row, &sheet });
    fl_last_texts_free(sheet.last);
    return result;
}

static int check_csv(const struct fl_export_request *request, struct fl_error *error)
{
    struct fl_table_choice choice;
    if (fl_requested_tables(request, "series", &choice, error))
        return -EINVAL;
    if (choice.count > 1 && fl_export_destination(&fl_csv_format, request) == FL_TO_STREAM)
        return fl_fail(error, -EINVAL, "a CSV holds one table: for several, give -o a folder");
    return 0;
}

static int write_csv(struct fl_export *export, struct fl_error *error)
{
    struct fl_table_choice choice;
    bool one = export->destination != FL_TO_FOLDER;
    int result = fl_requested_tables(export->request, one ? "series" : NULL, &choice, error);
    struct fl_table_source source = fl_begin_tables(export, &choice);
    for (size_t i = 0; i < choice.count && !result && fl_export_drain(export); i++)
        result = write_sheet(export, &source, choice.items[i],
                             one && !fl_export_option(export->request, "table"));
    return fl_end_tables(&source, fl_export_drain(export) ? result : -EIO);
}

const struct fl_format fl_csv_format = {
    .name = "csv",
    .extension = ".csv",
    .options = fl_table_options,
    .check = check_csv,
    .write = write_csv,
};
