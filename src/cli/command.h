/* A command is one struct, from which its parsing, help, man page and completion all come. To add
 * one, define it in a file of its own, declare it here and list it in commands.c. */
#ifndef FL_COMMAND_H
#define FL_COMMAND_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FL_EXIT_OK = 0,
    FL_EXIT_ERROR = 1,
    FL_EXIT_USAGE = 2,
    FL_EXIT_CHECK_FAILED = 3,
};

enum {
    FL_MAX_OPTIONS = 64,
    FL_MAX_LISTED = 256,
    FL_MAX_EXAMPLES = 6,
};

enum fl_option_type {
    FL_OPTION_FLAG,
    FL_OPTION_TEXT,
    FL_OPTION_LIST, /* text that may be given several times */
    FL_OPTION_INTEGER,
    FL_OPTION_SIZE,
    FL_OPTION_DURATION,
    FL_OPTION_REAL,    /* 0.5, -3, 1e-1; it has no bounds */
    FL_OPTION_SECONDS, /* a duration, or any real number of seconds */
    FL_OPTION_CHOICE,  /* its number is the place in `choices` */
};

#define FL_ANY_NUMBER INT64_MIN /* for `least` */
#define FL_ONE_OR_MORE SIZE_MAX /* for `value_count` */

struct fl_option {
    const char *name; /* without its dashes */
    char letter;      /* or 0 */
    enum fl_option_type type;
    const char *placeholder;    /* stands for the value in help */
    const char *fallback;       /* the default, as a user would type it, or NULL */
    int64_t least, most;        /* of a number; `most` is 0 if there is no bound */
    const char *const *choices; /* ends with NULL; for text, only what a shell offers */
    size_t value_count;         /* if it takes several values; `fallback` is then that of each */
    bool ends_options;          /* every word after its value is an operand */
    const char *help;
    bool unlisted;
};

struct fl_example {
    const char *purpose, *line;
};

struct fl_arguments;

struct fl_command {
    const char *name, *summary;
    const char *usage;                                   /* what follows the name */
    const char *description;                             /* paragraphs, divided by "\n" */
    const struct fl_option *options[FL_MAX_OPTIONS + 1]; /* ends with NULL */
    /* The options up to this one are another tool's. As there, they may be cut to any beginning
     * that is unique among them. May be NULL. */
    const struct fl_option *last_old_option;
    struct fl_example examples[FL_MAX_EXAMPLES + 1]; /* ends with a NULL line */
    const char *operand;                             /* what one is called in messages */
    size_t least_operands, most_operands;
    bool takes_command_line; /* the first operand ends the options */
    bool finds_nothing; /* it reads a run but shows no findings, which makes a selection cheaper */
    bool unlisted;
    int (*function)(const struct fl_arguments *arguments); /* returns the exit status */
};

extern const struct fl_command fl_run_command, fl_trace_command, fl_attach_command,
    fl_inject_command, fl_analyze_command, fl_check_command, fl_show_command, fl_top_command,
    fl_report_command, fl_plot_command, fl_compare_command, fl_serve_command, fl_export_command,
    fl_pack_command, fl_info_command, fl_monitor_command, fl_track_command, fl_diagnose_command,
    fl_help_command, fl_manual_command, fl_symbols_command, fl_gpus_command, fl_batches_command,
    fl_agent_command;
extern const struct fl_command fl_memory_logger_command, fl_completion_command;
extern const struct fl_command fl_viz_events_command, fl_viz_documents_command;

/* Describes floodline itself, as if it were a command without a name. */
extern const struct fl_command fl_program;
/* Ends with NULL. */
extern const struct fl_command *const fl_commands[];

/* The command of this name; or NULL, after saying that there is none. */
const struct fl_command *fl_command_find(const char *name);
#endif
