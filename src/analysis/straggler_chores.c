/* Work that rank 0 does for all, and that makes it no straggler. */
#include <string.h>

#include "analysis/straggler.h"
#include "base/array.h"

/* A print or a write has no frame in Python, and may cost up to one part in so many unseen. */
enum {
    UNSEEN_PARTS = 4
};

bool fl_is_chore(const char *name)
{
    static const char *const starts[] = {
        "log",    "checkpoint",  "ckpt",   "save",   "eval",   "valid",
        "report", "write",       "dump",   "output", "print",  "plot",
        "wandb",  "tensorboard", "metric", "summar", "visual",
    };
    for (size_t i = 0; i < FL_COUNT(starts); i++)
        for (const char *at = name; (at = strcasestr(at, starts[i])); at++)
            /* At the start of a word, and "logits" are none. */
            if ((at == name || at[-1] < 'a' || at[-1] > 'z' || *at < 'a') &&
                strncasecmp(at, "logi", strlen("logi")) != 0)
                return true;
    return strcmp(name, "test") == 0;
}

static bool is_chore_at(const struct fl_location *location)
{
    static const char *const libraries[] = { "/logging/", "/wandb/",      "/tensorboard",
                                             "/mlflow/",  "/matplotlib/", "/tqdm/" };
    for (size_t i = 0; i < FL_COUNT(libraries); i++)
        if (strstr(location->file, libraries[i]))
            return true;
    return fl_is_chore(location->function);
}

static bool is_doing_chores(const struct fl_stack *stack)
{
    struct fl_place place = fl_blame(stack);
    for (; stack; stack = stack->caller) {
        const struct fl_frame *frame = stack->frame;
        /* Native libraries evaluate and log for their own ends. */
        if (frame->module && !(place.is_users && frame->module == place.frame->module))
            continue;
        for (size_t i = 0; i < frame->location_count; i++)
            if (is_chore_at(&frame->locations[i]))
                return true;
    }
    return false;
}

bool fl_is_late_from_chores(const struct fl_analysis *analysis, const struct fl_straggler *found)
{
    if (found->rank->rank || found->scope || found->slow.ranks > 1)
        return false;
    struct fl_profile own = fl_profile_of(&analysis->profile, found->rank->main);
    int64_t chores = 0;
    for (size_t i = 0; i < own.stack_count; i++)
        if (is_doing_chores(own.stacks[i].stack))
            chores = fl_saturated_sum(chores, fl_measured(&own.stacks[i].spent, FL_BY_TIME));
    return chores > found->cost / 2 || found->cost - chores < found->period / UNSEEN_PARTS;
}
