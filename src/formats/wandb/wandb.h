/* Sends a run to Weights & Biases, through its SDK. docs/wandb.md lists what is sent. */
#ifndef FL_WANDB_H
#define FL_WANDB_H
#include "formats/format.h"

/* What a command that watched the run knows beyond it. Any part may be NULL. */
struct fl_wandb_additions {
    const char *summary;        /* a JSON object of keys without their prefix, which prevail */
    const char *alerts;         /* a JSON array of rows for that table, in place of the run's */
    const char *const *outputs; /* files and folders, sent in place of the run's; ends with NULL */
    const struct fl_track *subject; /* the job or GPU that the timeline is to show */
};

/* Fails, with how to install it, if no Python has the SDK. It changes our environment. */
int fl_wandb_find_library(struct fl_error *error);

/* `request` has the options of cli/wandb_options.h, and as its path the folder for the SDK's files,
 * or "-" for the SDK's choice. `command` is part of the default names. An upload that fails is
 * told, and is no failure. */
int fl_wandb_send(const struct fl_facts *facts, const struct fl_export_request *request,
                  const char *command, const struct fl_wandb_additions *additions,
                  struct fl_error *error);
#endif
