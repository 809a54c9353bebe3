/* A launcher hands its environment to other hosts and containers, whose loader would complain of a
 * library that it cannot find. So in a launcher, our entries of LD_PRELOAD become mere separators.
 * exec.c puts them back for each program that is started here. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "sources/preload.h"

#define SEPARATORS ": "
#define OUR_LIBRARIES "/libfloodline-"

static bool is_launcher(const char *name)
{
    static const char *const launchers[] = { "srun",    "sbatch", "mpirun",  "mpiexec", "orterun",
                                             "prterun", "aprun",  "jsrun",   "pbsdsh",  "qsub",
                                             "qrsh",    "bsub",   "blaunch", "flux" };
    for (size_t i = 0; i < FL_COUNT(launchers); i++)
        if (fl_starts_with(name, launchers[i]) && strchr("._-", name[strlen(launchers[i])]))
            return true;
    return false;
}

static __attribute__((constructor)) void hide_from_launcher(void)
{
    char *list = is_launcher(program_invocation_short_name) && getenv(FL_HEAP_VARIABLE)
                     ? getenv("LD_PRELOAD")
                     : NULL;
    for (size_t length; list && *(list += strspn(list, SEPARATORS)); list += length) {
        length = strcspn(list, SEPARATORS);
        if (memmem(list, length, OUR_LIBRARIES, strlen(OUR_LIBRARIES)))
            memset(list, ':', length);
    }
}
