/* Functions return 0 or -errno. Those that can fail for several reasons also fill an fl_error
 * with a sentence for the user. */
#ifndef FL_ERROR_H
#define FL_ERROR_H

struct fl_error {
    char text[1024];
};

/* Fills *error and returns `code`. */
__attribute__((format(printf, 3, 4))) int fl_fail(struct fl_error *error, int code,
                                                  const char *format, ...);

/* Prints "floodline: MESSAGE" on stderr in one write, with control characters escaped. */
__attribute__((format(printf, 1, 2))) void fl_say(const char *format, ...);
#endif
