/* The text of NVTX messages, and what of it names a scope. */
#ifndef FL_NVTX_MESSAGES_H
#define FL_NVTX_MESSAGES_H
#include <stddef.h>

/* Writes `wide`, which may be NULL, as a UTF-8 string of whole characters. Returns `out`. */
const char *fl_nvtx_from_wide(char *out, size_t size, const wchar_t *wide);

/* How many bytes of `text` a scope's name can hold without splitting a character. */
size_t fl_nvtx_fitting_length(const char *text);

/* How many of those bytes come before the numbers and shapes that PyTorch's emit_nvtx appends. */
size_t fl_nvtx_plain_length(const char *text, size_t length);

/* Copies text with '#' for each run of digits, and returns the new length. */
size_t fl_nvtx_fold_numbers(char *out, const char *text, size_t length);
#endif
