#include "launch/remote/host_list.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_FILE_BYTES (64 * FL_MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

static bool is_short_for(const char *name, const char *full)
{
    size_t len = strlen(name);
    bool address = !full[strspn(full, DIGITS ".")];
    return !strchr(name, '.') && strncasecmp(name, full, len) == 0 && full[len] == '.' && !address;
}

static bool name_one_host(const char *one, const char *other)
{
    return strcasecmp(one, other) == 0 || is_short_for(one, other) || is_short_for(other, one);
}

static bool is_known(const struct fl_host_list *list, const char *name)
{
    for (size_t i = list->count; i--;) /* repeats mostly follow each other */
        if (name_one_host(list->names[i], name))
            return true;
    char self[HOST_NAME_MAX + 1] = "";
    gethostname(self, HOST_NAME_MAX);
    return name_one_host(self, name) || name_one_host("localhost", name);
}

static bool is_harmless(const char *name)
{
    const char *at = strrchr(name, '@');
    if (!*name || *name == '-' || (at && (!at[1] || at[1] == '-')))
        return false;
    while (isalnum((unsigned char)*name) || (*name && strchr("._-@:", *name)))
        name++;
    return !*name;
}

static int add(struct fl_host_list *list, const char *word, size_t len, struct fl_error *error)
{
    char name[FL_MAX_HOST_NAME + 1];
    snprintf(name, sizeof name, "%.*s", (int)fl_min((int64_t)len, FL_MAX_HOST_NAME), word);
    char *colon = strchr(name, ':');
    if (colon && colon[1] && !colon[1 + strspn(colon + 1, DIGITS)])
        *colon = '\0'; /* MPICH's count of slots; an IPv6 address has two colons */
    if (len > FL_MAX_HOST_NAME || !is_harmless(name))
        return fl_fail(error, -EINVAL, "'%.80s' is not a host name%s", name,
                       strchr(name, '[') ? "; 'scontrol show hostnames' spells out a range" : "");
    if (is_known(list, name))
        return 0;
    if (list->count == FL_MAX_HOSTS)
        return fl_fail(error, -E2BIG, "at most %d other hosts can be recorded", FL_MAX_HOSTS);
    char *copy = FL_RESERVE(list->names, list->capacity, list->count + 1) ? strdup(name) : NULL;
    if (!copy)
        return fl_fail(error, -ENOMEM, "out of memory");
    list->names[list->count++] = copy;
    return 0;
}

int fl_hosts_add_names(struct fl_host_list *list, const char *names, struct fl_error *error)
{
    static const char separators[] = "," BLANKS;
    int result = fl_fail(error, -EINVAL, "the list of hosts is empty");
    for (size_t len; *(names += strspn(names, separators)); names += len) {
        len = strcspn(names, separators);
        if ((result = add(list, names, len, error)))
            break;
    }
    return result;
}

/* As from `echo $NODES`. The lines of other files go on with counts and settings. */
static bool is_row_of_names(const char *text)
{
    size_t len = strcspn(text, "\r\n#=");
    if (text[len + strspn(text + len, BLANKS)])
        return false;
    for (const char *at = text; *(at += strspn(at, BLANKS)); at += strcspn(at, BLANKS))
        if (strspn(at, DIGITS) == strcspn(at, BLANKS))
            return false;
    return strcspn(text, " \t,") < len;
}

static int add_lines(struct fl_host_list *list, const char *text, const char *path,
                     struct fl_error *error)
{
    bool any = false;
    if (fl_starts_with(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    if (is_row_of_names(text))
        return fl_hosts_add_names(list, text, error);
    for (size_t line = 1; *text; line++) {
        text += strspn(text, " \t");
        size_t len = strcspn(text, " \t\r\n#");
        struct fl_error cause;
        int result = len ? add(list, text, len, &cause) : 0;
        if (result)
            return fl_fail(error, result, "%.500s, line %zu: %.400s", path, line, cause.text);
        any |= len > 0;
        text += strcspn(text, "\r\n");
        text += *text == '\r' && text[1] == '\n' ? 2 : *text != '\0';
    }
    return any ? 0 : fl_fail(error, -EINVAL, "%.900s names no host", path);
}

int fl_hosts_add_file(struct fl_host_list *list, const char *path, struct fl_error *error)
{
    struct fl_buffer text = { 0 };
    int result = fl_read_file(AT_FDCWD, path, &text, MAX_FILE_BYTES);
    if (result)
        fl_fail(error, result, "cannot read the hosts in %.900s: %s", path, strerror(-result));
    else if (strlen(fl_buffer_text(&text)) != text.len || text.len >= MAX_FILE_BYTES)
        result = fl_fail(error, -EINVAL, "%.900s is not a list of hosts in UTF-8, of under %s",
                         path, fl_size(MAX_FILE_BYTES).text);
    else
        result = add_lines(list, fl_buffer_text(&text), path, error);
    fl_buffer_free(&text);
    return result;
}
