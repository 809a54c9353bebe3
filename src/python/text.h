/* Turns Python values into the text that the probe takes. */
#ifndef FL_PYTHON_TEXT_H
#define FL_PYTHON_TEXT_H
#include "base/units.h"
#include "python/module.h"

/* A new reference to `value` as an exact str, or NULL with a TypeError about `what`. */
PyObject *fl_exact_str(PyObject *value, const char *what);

/* The rest never raise. */

/* Writes a str, or nothing for NULL, as UTF-8 with a NUL, cut between characters to fit. NULs and
 * lone surrogates become backslash escapes. Returns the length. */
size_t fl_copy_str(PyObject *str, char *text, size_t size);
/* Writes "Type: message". NULL, with nothing written, unless `error` is an exception that means
 * failure. */
const char *fl_describe_error(PyObject *error, char *text, size_t size);
/* Writes as many entries of a dict as fit, in the form of fl_probe_details. Returns their size. */
size_t fl_pack_metadata(PyObject *metadata, char *entries, size_t size);

static inline struct fl_probe_details fl_no_details(void)
{
    return (struct fl_probe_details){ .retained = FL_UNKNOWN,
                                      .peak = FL_UNKNOWN,
                                      .gpu_retained = FL_UNKNOWN,
                                      .gpu_peak = FL_UNKNOWN,
                                      .duration = FL_UNKNOWN };
}
#endif
