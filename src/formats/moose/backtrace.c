#include "formats/moose/backtrace.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/text.h"
#include "parsing/decimal.h"

/* gdb names no library for a frame that has a line. These beginnings of a function or file keep a
 * library's line from being taken for the user's. */
static const struct {
    const char *start, *module;
} owners[] = {
    { "__GI_", "libc" },    { "__libc_", "libc" },   { "_int_", "libc" },
    { "_IO_", "libc" },     { "__pthread", "libc" }, { "sysmalloc", "libc" },
    { "./nptl/", "libc" },  { "./malloc/", "libc" }, { "./libio/", "libc" },
    { "./stdio-", "libc" }, { "./stdlib/", "libc" }, { "../csu/", "libc" },
    { "MPI_", "libmpi" },   { "PMPI_", "libmpi" },   { "MPID", "libmpi" },
    { "MPIR_", "libmpi" },  { "MPIC_", "libmpi" },   { "ompi_", "libmpi" },
    { "opal_", "libmpi" },  { "mca_", "libmpi" },    { "Petsc", "libpetsc" },
};

void fl_backtrace_free(struct fl_backtrace *backtrace)
{
    free(backtrace->frames);
    fl_buffer_free(&backtrace->text);
}

/* NULL for Python, which only floodline's own logs have. */
static const char *module_of(const struct fl_location *location)
{
    const char *ending = strrchr(location->file, '.');
    if ((ending && strcmp(ending, ".py") == 0) ||
        (*location->file == '<' && strcmp(location->file, "<built-in>") != 0))
        return NULL;
    for (size_t i = 0; i < FL_COUNT(owners); i++)
        if (fl_starts_with(location->function, owners[i].start) ||
            fl_starts_with(location->file, owners[i].start))
            return owners[i].module;
    return *location->function || *location->file ? "program" : "";
}

static char *find_last(char *text, const char *wanted)
{
    char *last = NULL;
    for (char *at = text; (at = strstr(at, wanted)); at++)
        last = at;
    return last;
}

/* Cuts a final ":12" off. */
static uint32_t cut_number(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* The first `opening` that is no part of a C++ name. */
static char *find_arguments(char *call, const char *opening)
{
    size_t depth = 0;
    for (char *at = call; *at; at++) {
        if (fl_starts_with(at, "operator")) {
            at += strlen("operator");
            at += (fl_starts_with(at, "()") ? 2 : strspn(at, "<>=-")) - 1;
        } else if (!depth && fl_starts_with(at, opening) && !fl_starts_with(at, "(anonymous")) {
            return at;
        } else if (*at == '<' || *at == '(') {
            depth++;
        } else if (depth && (*at == '>' || *at == ')')) {
            depth--;
        }
    }
    return strstr(call, opening);
}

static void cut_at(char *place)
{
    if (place)
        *place = '\0';
}

/* "f (x=1) at f.c:3", or "f () from libf.so". */
static void read_gdb_call(char *call, struct fl_import_frame *frame)
{
    char *source = find_last(call, ") at "), *library = find_last(call, ") from ");
    if (source && (frame->location.line = cut_number(source)))
        frame->location.file = source + strlen(") at ");
    else if (library && call[strlen(call) - 1] != ')')
        frame->module = library + strlen(") from ");
    cut_at(find_arguments(call, " ("));
    frame->location.function = strcmp(call, "??") == 0 ? "" : call;
}

/* "a.out`f(x=1) + 34 at f.c:3:5 [opt]", or "a.out`g [inlined] f at f.c:3". */
static void read_lldb_call(char *call, struct fl_import_frame *frame)
{
    char *tick = strchr(call, '`');
    if (!tick)
        return;
    *tick = '\0';
    frame->module = call;
    call = tick + 1;
    cut_at(strstr(call, " [opt]"));
    char *source = find_last(call, " at "), *inlined = strstr(call, " [inlined] ");
    uint32_t last = source ? cut_number(source) : 0;
    if (last) {
        uint32_t before_column = cut_number(source);
        frame->location.line = before_column ? before_column : last;
        frame->location.file = source + strlen(" at ");
        *source = '\0';
    }
    if (inlined && inlined[strlen(" [inlined]")])
        call = inlined + strlen(" [inlined] ");
    cut_at(find_arguments(call, "("));
    cut_at(strstr(call, " + "));
    cut_at(strstr(call, " [inlined]"));
    frame->location.function = call;
}

static void read_frame(struct fl_backtrace *backtrace, char *text)
{
    text += strspn(text, " *");
    bool is_lldb = fl_starts_with(text, "frame #");
    text += is_lldb ? strlen("frame ") : 0;
    if (*text != '#' || !fl_is_digit(text[1]))
        return;
    if (!strtoul(text + 1, &text, 10))
        backtrace->count = 0;
    text += strspn(text, ": ");
    uint64_t address = fl_starts_with(text, "0x") ? strtoull(text, &text, 16) : 0;
    text += fl_starts_with(text, " in ") ? strlen(" in ") : strspn(text, " ");
    struct fl_import_frame frame = { .location = { "", "", 0 } };
    (is_lldb ? read_lldb_call : read_gdb_call)(text, &frame);
    frame.module = frame.module ? frame.module : module_of(&frame.location);
    /* Inlined calls share an address, and a recovered run has others for the same lines. */
    frame.address = *frame.location.function ? 0 : address;
    if (FL_RESERVE(backtrace->frames, backtrace->capacity, backtrace->count + 1))
        backtrace->frames[backtrace->count++] = frame;
}

/* Appends each line with a NUL after it, and a frame that gdb wrapped as one. */
static void unwrap(struct fl_buffer *out, struct fl_moose_text text)
{
    for (const char *at = text.data, *end = at + text.len; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *start = at, *stop = newline ? newline : end;
        while (start < stop && (*start == ' ' || *start == '\t'))
            start++;
        while (stop > start && (stop[-1] == ' ' || stop[-1] == '\r'))
            stop--;
        bool continues = start > at && start < stop && *start != '*' && *start != '#' &&
                         !fl_starts_with(start, "frame #");
        if (start < stop)
            fl_buffer_byte(out, continues ? ' ' : '\0');
        fl_buffer_append(out, start, (size_t)(stop - start));
        at = newline ? newline + 1 : end;
    }
}

void fl_backtrace_read(struct fl_backtrace *backtrace, struct fl_moose_text text)
{
    struct fl_buffer *lines = &backtrace->text;
    backtrace->count = 0;
    fl_buffer_clear(lines);
    unwrap(lines, text);
    for (size_t at = 0, len; at < lines->len; at += len + 1) {
        len = strlen(lines->data + at);
        read_frame(backtrace, lines->data + at);
    }
}
