/* Options and steps that several commands share. */
#ifndef FL_CLI_COMMON_H
#define FL_CLI_COMMON_H
#include "base/buffer.h"
#include "cli/selection_options.h"
#include "recording/folder.h"
#include "recording/reader.h"

struct fl_export_request;
struct fl_format;

/* For commands that record. */
extern const struct fl_option fl_output_option, fl_interval_option, fl_max_size_option,
    fl_quiet_option, fl_no_gpus_option;
/* For commands that read. */
extern const struct fl_option fl_run_option, fl_session_id_option;
#define FL_INPUT_HELP                                                                              \
    "INPUT is a recording, which may be still growing or damaged, or another tool's file, a "      \
    "folder "                                                                                      \
    "of them, or - for standard input. Several are one run. Left out, it is the newest recording " \
    "in the working directory."
#define FL_INPUT_OPTIONS &fl_run_option, &fl_session_id_option, FL_SELECTION_OPTIONS

/* Opens these operands as one run, as the command's FL_INPUT_OPTIONS choose; or returns NULL, after
 * saying why not. `arguments` may be NULL. */
struct fl_reader *fl_open_operands(const struct fl_arguments *arguments,
                                   const char *const *operands, size_t count);
/* Its parts: the run that the options name, or NULL; and all of that run, or of the newest. */
const char *fl_wanted_run(const struct fl_arguments *arguments);
struct fl_reader *fl_open_run(const char *const *operands, size_t count, const char *run_id);
/* The recording and the run of `before` as they are now, though newer ones have appeared. Nothing
 * is selected yet. NULL after saying why. */
struct fl_reader *fl_open_again(const struct fl_arguments *arguments,
                                const struct fl_run_info *before);
/* Passes on what was skipped or is in doubt, for a command that prints no verdict. */
void fl_say_input_notes(const struct fl_reader *reader);
/* Both, for all of the command's operands. */
struct fl_reader *fl_open_input(const struct fl_arguments *arguments);

/* Opens the run that was just recorded; or returns NULL, with the reason in *error. */
struct fl_reader *fl_open_recorded(const struct fl_folder *folder, struct fl_error *error);

/* Prints the brief verdict on stderr, in one write so that other tasks' text can't split it. */
void fl_print_brief_verdict(struct fl_reader *reader);

/* A descriptor that becomes readable when the user asks to stop, or -errno. */
int fl_watch_stop_signals(void);

/* Writes *text to stdout and frees it. Returns the exit status, having explained a failure. */
int fl_print(struct fl_buffer *text);
/* Checks the request, opens the input and writes it. Returns the exit status likewise. */
int fl_write_input(const struct fl_arguments *arguments, const struct fl_format *format,
                   const struct fl_export_request *request);
#endif
