#include "sources/new_pids.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "sources/procfs.h"

/* Beyond this many new pids, listing /proc is cheaper than trying each. */
#define MAX_PIDS_TRIED 256
/* After a pause this long, pids may have gone all the way round. */
#define LONG_PAUSE (2 * FL_SECOND)
#define LISTING_PERIOD_WITHOUT_CURSOR (500 * FL_MILLISECOND)

/* The last word of either ns_last_pid or loadavg. */
static int64_t read_cursor(int fd)
{
    char text[128];
    if (fl_reread(fd, text, sizeof text) <= 0)
        return FL_UNKNOWN;
    const char *space = strrchr(text, ' ');
    return fl_proc_number(space ? space : text);
}

void fl_new_pids_open(struct fl_new_pids *pids)
{
    static const char *const paths[] = { "/proc/sys/kernel/ns_last_pid", "/proc/loadavg" };
    *pids = (struct fl_new_pids){ .cursor_file = -1, .last_look = fl_now() };
    for (size_t i = 0; i < FL_COUNT(paths) && pids->cursor_file < 0; i++) {
        pids->cursor_file = open(paths[i], O_RDONLY | O_CLOEXEC);
        pids->cursor = read_cursor(pids->cursor_file);
        if (pids->cursor <= 0)
            fl_close(&pids->cursor_file);
    }
}

void fl_new_pids_close(struct fl_new_pids *pids)
{
    fl_close(&pids->cursor_file);
}

static void visit_listed(int64_t after, int64_t through, fl_pid_visitor *visit, void *context)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (struct dirent *entry; (entry = readdir(proc));) {
        int64_t pid = fl_proc_number(entry->d_name);
        if (pid > after && pid <= through)
            visit(context, (pid_t)pid);
    }
    closedir(proc);
}

void fl_all_pids_visit(fl_pid_visitor *visit, void *context)
{
    visit_listed(0, INT32_MAX, visit, context);
}

void fl_new_pids_visit(struct fl_new_pids *pids, int64_t now, fl_pid_visitor *visit, void *context)
{
    int64_t previous = pids->cursor, cursor = read_cursor(pids->cursor_file);
    if (cursor == FL_UNKNOWN) {
        if (now - pids->last_listing >= LISTING_PERIOD_WITHOUT_CURSOR) {
            pids->last_listing = now;
            fl_all_pids_visit(visit, context);
        }
        return;
    }
    for (size_t i = 0; i < pids->unborn_count; i++)
        visit(context, pids->unborn[i]);
    pids->unborn_count = 0;

    int64_t tried_after = fl_max(previous, cursor - MAX_PIDS_TRIED);
    if (cursor < previous || now - pids->last_look > LONG_PAUSE) {
        tried_after = fl_max(0, cursor - MAX_PIDS_TRIED);
        visit_listed(fl_max(previous, cursor), INT32_MAX, visit, context);
        visit_listed(0, fl_max(previous, cursor), visit, context);
    } else if (tried_after > previous) {
        visit_listed(previous, tried_after, visit, context);
    }
    for (int64_t pid = tried_after + 1; pid <= cursor; pid++)
        if (!visit(context, (pid_t)pid) && cursor - pid < (int64_t)FL_COUNT(pids->unborn))
            pids->unborn[pids->unborn_count++] = (pid_t)pid;
    pids->cursor = cursor;
    pids->last_look = now;
}
