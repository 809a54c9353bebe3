#include "base/traceback.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

enum {
    MAX_PARTS = 16
};

/* One exception. Its calls are outermost first. */
struct part {
    struct fl_raised raised;
    size_t first_call, call_count;
};

struct parser {
    struct fl_traceback_call *calls;
    size_t call_count, call_capacity;
    struct part parts[MAX_PARTS]; /* the origin first */
    size_t part_count;
    size_t chained; /* so many at the front are of the chain being read; the rest enclose it */
    enum {
        ENCLOSES,
        CAUSES,
        PRECEDES
    } link; /* how the last part bears on the next */
    struct part open;
    bool is_open, remote;
    size_t call_indent;
    struct fl_raised *wordless; /* its message may start on a later line */
};

static void remove_parts(struct parser *parser, size_t at, size_t count)
{
    parser->part_count -= count;
    parser->chained -= count;
    memmove(parser->parts + at, parser->parts + at + count,
            (parser->part_count - at) * sizeof *parser->parts);
}

static void open_part(struct parser *parser)
{
    /* An exception that was being handled is seldom the trouble: think of a miss in a cache. */
    if (parser->link == PRECEDES)
        remove_parts(parser, 0, parser->chained);
    if (parser->link == ENCLOSES && parser->chained) {
        parser->remote |= !strstr(parser->parts[parser->chained - 1].raised.type, "ExceptionGroup");
        parser->chained = 0;
    }
    parser->link = ENCLOSES;
    parser->open = (struct part){ .first_call = parser->call_count };
    parser->is_open = true;
    parser->call_indent = SIZE_MAX;
    parser->wordless = NULL;
}

static void close_part(struct parser *parser)
{
    parser->is_open = false;
    if (parser->part_count == MAX_PARTS && !parser->chained)
        return;
    if (parser->part_count == MAX_PARTS)
        remove_parts(parser, parser->chained - 1, 1);
    struct part *place = parser->parts + parser->chained;
    memmove(place + 1, place, (parser->part_count++ - parser->chained++) * sizeof *place);
    *place = parser->open;
    parser->wordless = *place->raised.message ? NULL : &place->raised;
}

/* `File "train.py", line 12, in main`. A syntax error's has no function. */
static bool read_call(struct parser *parser, char *text)
{
    char *end = fl_starts_with(text, "File \"") ? strstr(text + 6, "\", line ") : NULL;
    if (!end || !FL_RESERVE(parser->calls, parser->call_capacity, parser->call_count + 1))
        return false;
    *end = '\0';
    unsigned long line = strtoul(end + strlen("\", line "), &end, 10);
    parser->calls[parser->call_count++] = (struct fl_traceback_call){
        .function = fl_starts_with(end, ", in ") ? end + strlen(", in ") : "<module>",
        .file = text + 6,
        .line = line > INT32_MAX ? 0 : (uint32_t)line,
    };
    parser->open.call_count++;
    return true;
}

/* `package.Error: message`, or the type alone. */
static bool read_raised(char *text, struct fl_raised *raised)
{
    char *end = text;
    while (isalnum((unsigned char)*end) || *end & 0x80 || (*end && strchr("_.<>", *end)))
        end++;
    if (end == text || isdigit((unsigned char)*text) || (*end && *end != ':'))
        return false;
    *raised = (struct fl_raised){ text, *end ? end + 1 + (end[1] == ' ') : end };
    *end = '\0';
    return true;
}

/* False when the rest is of no use. */
static bool read_line(struct parser *parser, char *line)
{
    size_t indent = strspn(line, " |+"); /* groups are drawn in boxes */
    char *text = line + indent;
    if (parser->is_open && read_call(parser, text)) {
        parser->call_indent = indent;
        return true;
    }
    bool heading = fl_ends_with(text, FL_TRACEBACK_HEADING);
    if (parser->is_open && indent < parser->call_indent &&
        read_raised(text, &parser->open.raised)) {
        close_part(parser);
        /* A message may be nothing but another traceback. */
        if (heading)
            open_part(parser);
    } else if (heading && (!parser->is_open || indent < parser->call_indent)) {
        open_part(parser);
    } else if (strcmp(text, FL_TRACEBACK_CAUSE) == 0) {
        parser->link = CAUSES;
    } else if (strcmp(text, FL_TRACEBACK_CONTEXT) == 0) {
        parser->link = PRECEDES;
    } else if (strcmp(text, "\"\"\"") == 0) { /* around what a pool's worker has sent */
        parser->remote |= parser->part_count > 0;
    } else if (parser->wordless && isalpha((unsigned char)text[strspn(text, "- ")]) &&
               parser->link == ENCLOSES) {
        parser->wordless->message = text;
        parser->wordless = NULL;
    }
    return !fl_starts_with(text, "---------------- 2 "); /* a group's first member will do */
}

static void add_call(struct fl_traceback *out, struct fl_traceback_call call)
{
    size_t half = FL_TRACEBACK_CALLS / 2;
    if (out->call_count == FL_TRACEBACK_CALLS)
        memmove(out->calls + half, out->calls + half + 1, (--out->call_count - half) * sizeof call);
    out->calls[out->call_count++] = call;
}

/* A cause's calls start in the function that caught it. Returns how many of `part` lie outside. */
static size_t calls_outside(const struct parser *parser, const struct part *part,
                            const struct fl_traceback_call *catcher)
{
    for (size_t i = part->call_count; catcher && i--;) {
        const struct fl_traceback_call *call = &parser->calls[part->first_call + i];
        if (strcmp(call->function, catcher->function) == 0 &&
            strcmp(call->file, catcher->file) == 0)
            return i;
    }
    return part->call_count;
}

bool fl_parse_traceback(char *text, struct fl_traceback *out)
{
    struct parser parser = { 0 };
    for (char *line; (line = strsep(&text, "\n")) && read_line(&parser, line);)
        continue;
    out->call_count = 0;
    out->remote = parser.remote;
    for (size_t p = 0; p < parser.part_count; p++) {
        const struct part *part = &parser.parts[p];
        if (!p)
            out->origin = part->raised;
        out->last = part->raised;
        const struct fl_traceback_call *catcher =
            out->call_count ? &out->calls[out->call_count - 1] : NULL;
        for (size_t i = calls_outside(&parser, part, catcher); i--;)
            add_call(out, parser.calls[part->first_call + i]);
    }
    free(parser.calls);
    return parser.part_count > 0;
}
