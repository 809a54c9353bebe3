#include "symbols/demangle.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdlib.h>

#include "base/text.h"

#define ANONYMOUS "(anonymous namespace)::"

/* A machine that runs C++ has one of these. */
static char *demangle_cxx(const char *symbol)
{
    static char *(*demangle)(const char *, char *, size_t *, int *);
    static bool tried;
    if (!tried) {
        tried = true;
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
        library = library ? library : dlopen("libc++abi.so.1", RTLD_LAZY | RTLD_LOCAL);
        *(void **)&demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
    }
    int status;
    return demangle ? demangle(symbol, NULL, NULL, &status) : NULL;
}

/* Past the bracket that closes the one at `text`. Within parentheses, < and > may be operators. */
static const char *skip_brackets(const char *text)
{
    int angles = 0, others = 0;
    do {
        if (strchr("([{", *text))
            others++;
        else if (strchr(")]}", *text))
            others--;
        else if (!others)
            angles += (*text == '<') - (*text == '>');
    } while (*++text && (angles > 0 || others > 0));
    return text;
}

static const char *copy_operator(struct fl_buffer *out, const char *text)
{
    const char *end = text + strlen("operator");
    if (fl_starts_with(end, "()"))
        end += 2;
    else if (*end == ' ')
        end += strcspn(end, "(<");
    else
        end += strspn(end, "+-*/%^&|~!=<>,[]");
    fl_buffer_append(out, text, (size_t)(end - text));
    return end + fl_starts_with(end, " <");
}

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static const char *skip_qualifiers(const char *text)
{
    while (fl_starts_with(text, " const") || fl_starts_with(text, " volatile") ||
           fl_starts_with(text, " &"))
        text += 1 + strcspn(text + 1, " :");
    return text;
}

static void simplify(struct fl_buffer *out, const char *name)
{
    struct fl_buffer simple = { 0 };
    for (const char *at = name; *at;) {
        if (fl_starts_with(at, ANONYMOUS)) {
            at += strlen(ANONYMOUS);
        } else if (fl_starts_with(at, "operator") && !is_word(at[strlen("operator")]) &&
                   (at == name || !is_word(at[-1]))) {
            at = copy_operator(&simple, at);
        } else if (strchr("<([{", *at)) {
            fl_buffer_puts(&simple, fl_starts_with(at, "{lambda") ? "{lambda}" : "");
            at = *at == '(' ? skip_qualifiers(skip_brackets(at)) : skip_brackets(at);
        } else if (*at == ' ') { /* what came before was the return type */
            fl_buffer_clear(&simple);
            at++;
        } else {
            fl_buffer_byte(&simple, *at++);
        }
    }
    const char *text = simple.len ? fl_buffer_text(&simple) : name;
    size_t len = strlen(text), hash = strlen("::h0123456789abcdef");
    /* Rust ends each name with a hash. */
    if (len > hash && fl_starts_with(text + len - hash, "::h") &&
        strspn(text + len - hash + 3, "0123456789abcdef") == hash - 3)
        len -= hash;
    fl_buffer_append(out, text, len);
    fl_buffer_free(&simple);
}

static bool join(struct fl_buffer *out, const char *module, const char *separator, size_t tail)
{
    const char *middle = strstr(module, separator);
    if (!middle || middle == module || strlen(middle) <= strlen(separator) + tail)
        return false;
    const char *procedure = middle + strlen(separator);
    fl_buffer_printf(out, "%.*s::%.*s", (int)(middle - module), module,
                     (int)(strlen(procedure) - tail), procedure);
    return true;
}

/* A module's procedure, by GNU's, LLVM's or Intel's compiler. */
static bool demangle_fortran(struct fl_buffer *out, const char *name)
{
    return (fl_starts_with(name, "__") && join(out, name + 2, "_MOD_", 0)) ||
           (fl_starts_with(name, "_QM") && join(out, name + 3, "P", 0)) ||
           (*name && name[strlen(name) - 1] == '_' && join(out, name, "_mp_", 1));
}

/* Of "solve.constprop.0" or "malloc@GLIBC_2.2.5". Go's and Rust's names have dots of their own. */
static size_t length_without_suffix(const char *symbol)
{
    static const char *const suffixes[] = { ".cold",       ".constprop.", ".isra.",
                                            ".part.",      ".llvm.",      ".lto_priv.",
                                            ".localalias", "._omp_fn.",   "@" };
    size_t len = strlen(symbol);
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        const char *found = strstr(symbol, suffixes[i]);
        if (found && found > symbol && (size_t)(found - symbol) < len)
            len = (size_t)(found - symbol);
    }
    return len;
}

void fl_demangle(struct fl_buffer *out, const char *symbol)
{
    char *name = strndup(symbol, length_without_suffix(symbol));
    char *demangled = name && fl_starts_with(name, "_Z") ? demangle_cxx(name) : NULL;
    if (demangled)
        simplify(out, demangled);
    else if (name && strchr(name, '<')) /* debug information's plain name of a template */
        simplify(out, name);
    else if (!name || !demangle_fortran(out, name))
        fl_buffer_puts(out, name ? name : symbol);
    free(demangled);
    free(name);
}
