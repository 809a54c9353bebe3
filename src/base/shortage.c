#include "base/shortage.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/new_file.h"

static _Atomic uint64_t count;
static const char *_Atomic last_words;
static void (*_Atomic tidy_up)(void);

void fl_stop_at_shortage(const char *message)
{
    last_words = message;
}

void fl_tidy_at_shortage(void (*tidy)(void))
{
    tidy_up = tidy;
}

uint64_t fl_shortages(void)
{
    return count;
}

void fl_note_shortage(void)
{
    static _Thread_local bool stopping;
    static atomic_bool claimed;
    count++;
    if (!last_words || stopping)
        return;
    stopping = true;
    while (atomic_exchange(&claimed, true))
        pause();
    if (tidy_up)
        tidy_up();
    fl_remove_drafts();
    fl_say("%s", last_words);
    _exit(EXIT_FAILURE);
}
