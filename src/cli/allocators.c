/* The linker sends the program's calls of these functions here, so that no caller can overlook a
 * refusal (base/shortage.h). CMakeLists.txt lists them too. */
#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/shortage.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define WATCH(type, name, parameters, arguments, refused)                                          \
    __typeof__(name) __real_##name, __wrap_##name;                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        type result = __real_##name arguments;                                                     \
        if (refused)                                                                               \
            fl_note_shortage();                                                                    \
        return result;                                                                             \
    }

typedef int choose_entry(const struct dirent *);
typedef int compare_entries(const struct dirent **, const struct dirent **);

// clang-format off
WATCH(void *, malloc, (size_t size), (size), !result)
WATCH(void *, calloc, (size_t count, size_t size), (count, size), !result)
WATCH(void *, realloc, (void *old, size_t size), (old, size), !result && size)
WATCH(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size),
      !result && count && size)
WATCH(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), !result)
WATCH(char *, strdup, (const char *text), (text), !result)
WATCH(char *, strndup, (const char *text, size_t len), (text, len), !result)
WATCH(int, vasprintf, (char **text, const char *format, va_list more), (text, format, more),
      result < 0)
WATCH(char *, realpath, (const char *path, char *real), (path, real), !result && errno == ENOMEM)
WATCH(DIR *, opendir, (const char *path), (path), !result && errno == ENOMEM)
WATCH(DIR *, fdopendir, (int fd), (fd), !result && errno == ENOMEM)
WATCH(int, scandir,
      (const char *path, struct dirent ***found, choose_entry *choose, compare_entries *compare),
      (path, found, choose, compare), result < 0 && errno == ENOMEM)
WATCH(int, glob, (const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found),
      (pattern, flags, failed, found), result == GLOB_NOSPACE)
WATCH(int, setenv, (const char *name, const char *value, int replace), (name, value, replace),
      result && errno == ENOMEM)
// clang-format on

__typeof__(asprintf) __wrap_asprintf;
int __wrap_asprintf(char **text, const char *format, ...)
{
    va_list more;
    va_start(more, format);
    int len = __wrap_vasprintf(text, format, more);
    va_end(more);
    return len;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
