/* The options of every command that can send a run to Weights & Biases. */
#ifndef FL_WANDB_OPTIONS_H
#define FL_WANDB_OPTIONS_H
#include "cli/options.h"
#include "formats/wandb/wandb.h"

extern const struct fl_option fl_wandb_options[11];

#define FL_WANDB_OPTIONS                                                                           \
    &fl_wandb_options[0], &fl_wandb_options[1], &fl_wandb_options[2], &fl_wandb_options[3],        \
        &fl_wandb_options[4], &fl_wandb_options[5], &fl_wandb_options[6], &fl_wandb_options[7],    \
        &fl_wandb_options[8], &fl_wandb_options[9], &fl_wandb_options[10]

/* For a command that watches a job, and sends it only with --wandb. Call this before the job
 * starts. Returns the exit status, having explained a failure. */
int fl_prepare_wandb(const struct fl_arguments *arguments);
/* True if a run was made. A failure is only a warning. */
bool fl_send_to_wandb(const struct fl_arguments *arguments, struct fl_reader *reader,
                      const struct fl_wandb_additions *additions);
#endif
