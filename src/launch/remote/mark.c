#include "launch/remote/mark.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/random.h"
#include "base/text.h"

#define PBS_VARIABLE "PBS_JOBID"

/* OpenMPI forwards only OMPI_*, and plain ssh, as many sites set it up, only LC_*. */
static const char *const variables[] = { FL_MARK_VARIABLE, "OMPI_" FL_MARK_VARIABLE,
                                         "LC_" FL_MARK_VARIABLE };

struct fl_mark_of_job fl_mark_create(void)
{
    struct fl_mark_of_job mark;
    const char *job = getenv(PBS_VARIABLE);
    snprintf(mark.value, sizeof mark.value, "%016" PRIx64, fl_random());
    snprintf(mark.pbs_job, sizeof mark.pbs_job, "%s", job ? job : "");
    return mark;
}

void fl_mark_export(const struct fl_mark_of_job *mark)
{
    for (size_t i = 0; i < FL_COUNT(variables); i++)
        setenv(variables[i], mark->value, true);
}

/* /proc goes on showing what unsetenv removes. */
static void erase(const char *name)
{
    char *value = getenv(name);
    if (value)
        memset(value, 0, strlen(value));
    unsetenv(name);
}

void fl_mark_forget(void)
{
    for (size_t i = 0; i < FL_COUNT(variables); i++)
        erase(variables[i]);
    erase(PBS_VARIABLE);
}

static const char *value_of(const char *entry, const char *name)
{
    return fl_starts_with(entry, name) && entry[strlen(name)] == '=' ? entry + strlen(name) + 1
                                                                     : NULL;
}

bool fl_mark_is_in(const struct fl_mark_of_job *mark, const struct fl_buffer *environment)
{
    bool same_pbs_job = false, other_run = false;
    for (size_t at = 0; at < environment->len; at += strlen(environment->data + at) + 1) {
        const char *entry = environment->data + at, *value = value_of(entry, PBS_VARIABLE);
        same_pbs_job |= value && *value && strcmp(value, mark->pbs_job) == 0;
        for (size_t i = 0; i < FL_COUNT(variables); i++) {
            value = value_of(entry, variables[i]);
            if (value && strcmp(value, mark->value) == 0)
                return true;
            other_run |= value && *value;
        }
    }
    return same_pbs_job && !other_run;
}
