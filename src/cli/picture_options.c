#include "cli/picture_options.h"

#include <stdlib.h>

#include "base/array.h"
#include "formats/picture.h"

enum {
    SMALLEST = 400,
    LARGEST = 8000,
    FURTHEST_MOVE = 1000,
};

#define MARKS "peaks,endings,events,output,stacks"
#define PLACES                                                                                     \
    "above,none,best,center,left,right,center left,center right,upper left,upper center,"          \
    "upper right,lower left,lower center,lower right"

const struct fl_option fl_title_option = {
    .name = "title",
    .type = FL_OPTION_TEXT,
    .placeholder = "TEXT",
    .help = "The title, in place of the verdict",
};

const struct fl_option fl_dark_option = {
    .name = "dark",
    .help = "Draw light on dark",
};

const struct fl_option fl_size_option = {
    .name = "size",
    .type = FL_OPTION_TEXT,
    .placeholder = "WxH",
    .fallback = "1800",
    .help = "In pixels, as in 1920x1080. With a width alone, it is as high as its panels need",
};

const struct fl_option fl_legend_option = {
    .name = "legend",
    .type = FL_OPTION_TEXT,
    .placeholder = "PLACE",
    .fallback = "above",
    .help = "Put legends above each panel, inside it (best, 'upper left' and so on), or nowhere "
            "(none)",
};

const struct fl_option fl_marks_option = {
    .name = "marks",
    .type = FL_OPTION_TEXT,
    .placeholder = "LIST",
    .fallback = MARKS,
    .help = "What to mark on the curves, or none",
};

const struct fl_option fl_trim_text_option = {
    .name = "trim-text",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .fallback = "40",
    .most = 1000,
    .help = "Cut the labels of output and stacks to this many characters; 0 leaves them out",
};

const struct fl_option fl_rotate_text_option = {
    .name = "rotate-text",
    .type = FL_OPTION_INTEGER,
    .placeholder = "DEGREES",
    .most = 360,
    .help = "Turn those labels anticlockwise",
};

const struct fl_option fl_move_text_option = {
    .name = "move-text",
    .type = FL_OPTION_TEXT,
    .placeholder = "X,Y",
    .help = "Move those labels right and up, in points",
};

const char *fl_format_name(const char *named, const char *path, const char *fallback)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    return named ? named : dot && dot[1] ? dot + 1 : fallback;
}

static bool is_listed(const char *list, const char *word, size_t len)
{
    for (; *list; list += *list == ',') {
        size_t own = strcspn(list, ",");
        if (own == len && strncmp(list, word, len) == 0)
            return true;
        list += own;
    }
    return false;
}

/* How many whole numbers, of at most two, the text is; 0 if it is anything else. */
static int parse_pair(const char *text, char divider, long *numbers, long least, long most)
{
    for (int count = 0; count < 2; count++) {
        char *end;
        numbers[count] = strtol(text, &end, 10);
        if (end == text || numbers[count] < least || numbers[count] > most)
            return 0;
        if (*end != divider)
            return *end ? 0 : count + 1;
        text = end + 1;
    }
    return 0;
}

static int write_lengths(struct fl_json *json, const struct fl_arguments *arguments,
                         struct fl_error *error)
{
    const char *size = fl_option_value(arguments, &fl_size_option).text;
    const char *move = fl_option_value(arguments, &fl_move_text_option).text;
    long pixels[2] = { 0 }, points[2] = { 0 };
    if (!parse_pair(size, 'x', pixels, SMALLEST, LARGEST))
        return fl_fail(error, -EINVAL,
                       "--size takes WIDTH or WIDTHxHEIGHT, each from %d to %d pixels, not '%s'",
                       SMALLEST, LARGEST, size);
    if (move && parse_pair(move, ',', points, -FURTHEST_MOVE, FURTHEST_MOVE) != 2)
        return fl_fail(error, -EINVAL, "--move-text takes two whole numbers, as in 10,-5, not '%s'",
                       move);
    fl_json_integer(json, "width", pixels[0]);
    fl_json_integer(json, "height", pixels[1] ? pixels[1] : FL_UNKNOWN);
    fl_json_open(json, "move_text", '[');
    fl_json_integer(json, NULL, points[0]);
    fl_json_integer(json, NULL, points[1]);
    fl_json_close(json, ']');
    return 0;
}

static int write_marks(struct fl_json *json, const char *list, struct fl_error *error)
{
    fl_json_open(json, "marks", '[');
    for (; *list; list += *list == ',') {
        char word[sizeof MARKS] = "";
        size_t len = strcspn(list, ",");
        if (!is_listed(MARKS ",none", list, len))
            return fl_fail(error, -EINVAL, "--marks takes none, or some of " MARKS ", not '%.*s'",
                           (int)len, list);
        fl_json_text(json, NULL, memcpy(word, list, len));
        list += len;
    }
    fl_json_close(json, ']');
    return 0;
}

static int write_style(struct fl_json *json, const struct fl_arguments *arguments,
                       struct fl_error *error)
{
    const char *place = fl_option_value(arguments, &fl_legend_option).text;
    if (!is_listed(PLACES, place, strlen(place)))
        return fl_fail(error, -EINVAL, "--legend takes one of " PLACES ", not '%s'", place);
    fl_json_open(json, "style", '{');
    fl_json_text(json, "title", fl_option_value(arguments, &fl_title_option).text);
    fl_json_flag(json, "dark", fl_option_value(arguments, &fl_dark_option).number);
    fl_json_text(json, "legend", strcmp(place, "left") == 0 ? "center left" : place);
    fl_json_integer(json, "trim_text", fl_option_value(arguments, &fl_trim_text_option).number);
    fl_json_integer(json, "rotate_text", fl_option_value(arguments, &fl_rotate_text_option).number);
    if (write_lengths(json, arguments, error) ||
        write_marks(json, fl_option_value(arguments, &fl_marks_option).text, error))
        return -EINVAL;
    fl_json_close(json, '}');
    return 0;
}

static int draw_and_write(const struct fl_drawing *drawing, struct fl_picture *picture,
                          const struct fl_buffer *request)
{
    struct fl_buffer bytes = { 0 };
    struct fl_error error;
    int result = fl_picture_draw(picture, request, &bytes, &error);
    if (!result)
        result = fl_export_bytes(drawing->format, drawing->path, &bytes, drawing->meaning, &error);
    fl_buffer_free(&bytes);
    if (result && result != -EPIPE)
        fl_say("%s", error.text);
    return result && result != -EPIPE ? FL_EXIT_ERROR : FL_EXIT_OK;
}

int fl_draw(struct fl_drawing *drawing,
            bool (*describe)(struct fl_drawing *drawing, struct fl_json *documents))
{
    struct fl_buffer request = { 0 };
    struct fl_json json = { .out = &request, .compact = true };
    struct fl_picture picture;
    struct fl_error error;
    int status = FL_EXIT_ERROR;
    fl_json_open(&json, NULL, '{');
    if (write_style(&json, drawing->arguments, &error) ||
        fl_export_check(drawing->format, &(struct fl_export_request){ .path = drawing->path },
                        &error)) {
        status = fl_bad_usage(drawing->arguments->command, &error);
    } else if (fl_picture_start(&picture, drawing->format, &error)) {
        fl_say("%s", error.text);
    } else {
        fl_json_open(&json, "documents", '{');
        bool described = describe(drawing, &json);
        fl_json_close(&json, '}');
        fl_json_text(&json, "kind", drawing->kind);
        fl_json_close(&json, '}');
        if (described)
            status = draw_and_write(drawing, &picture, &request);
        else
            fl_picture_abandon(&picture);
    }
    fl_buffer_free(&request);
    return status;
}
