#include "recorder/member.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/io.h"

/* For so long after its descriptors have risen, they are counted at each tick that it runs. */
#define STAYS_OPENING (2 * FL_SECOND)
/* A tickless CPU updates a busy process's clock only once a second. */
#define STAYS_BUSY (1200 * FL_MILLISECOND)
#define SMALLEST_SPIKE FL_MIB

static const struct fl_memory no_memory = { FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN,
                                            FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN };

struct fl_member *fl_member_create(pid_t pid)
{
    struct fl_member *member = malloc(sizeof *member);
    if (!member)
        return NULL;
    *member = (struct fl_member){
        .process = { .pid = pid,
                     .folder = -1,
                     .stat = -1,
                     .status = -1,
                     .io = -1,
                     .descriptors = -1,
                     .pidfd = -1 },
        .dying_since = FL_UNKNOWN,
        .memory = no_memory,
        .io = { FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN },
        .descriptors = FL_UNKNOWN,
        .mappings = FL_UNKNOWN,
        .peak_rss = FL_UNKNOWN,
        .last_busy = -STAYS_BUSY,
        .identity = { .stale = true, .rank = { .rank = FL_UNKNOWN } },
        .stacks.lent = -1,
        .cgroup_stale = true,
    };
    return member;
}

void fl_member_free(struct fl_member *member)
{
    if (!member)
        return;
    fl_process_close(&member->process);
    fl_close(&member->stacks.lent);
    free(member->identity.command);
    fl_memory_trail_free(&member->probe.trail);
    free(member);
}

static int64_t rss(const struct fl_memory *memory)
{
    if (memory->anon == FL_UNKNOWN)
        return FL_UNKNOWN;
    return memory->anon + fl_or(memory->file, 0) + fl_or(memory->shmem, 0);
}

static void note_spike(struct fl_member *member, const struct fl_memory *now)
{
    const struct fl_memory *before = &member->memory;
    if (now->hwm <= before->hwm)
        return;
    const struct fl_memory *larger = rss(before) > rss(now) ? before : now;
    int64_t held = fl_or(larger->anon, 0) + fl_or(larger->swap, 0);
    struct fl_spike spike = {
        .excess = now->hwm - fl_or(rss(larger), 0),
        .base = fl_max(held - member->inherited, 0) + member->shmem_share,
        .faults = (fl_member_faults(member) - member->faults_at_reading) * fl_page_size(),
    };
    if (spike.excess >= SMALLEST_SPIKE &&
        spike.base + spike.excess > member->spike.base + member->spike.excess)
        member->spike = spike;
}

static void read_memory(struct fl_member *member)
{
    struct fl_memory memory;
    if (!fl_process_memory(&member->process, &member->stat, &memory))
        return;
    /* We may have been held up since reading the faults, and they must cover this reading. */
    struct fl_stat later;
    if (memory.hwm > member->memory.hwm && memory.hwm - rss(&memory) >= SMALLEST_SPIKE &&
        fl_process_stat(&member->process, &later) == 0)
        member->stat.minor_faults = later.minor_faults;
    note_spike(member, &memory);
    member->memory = memory;
    member->faults_at_reading = fl_member_faults(member);
    member->peak_rss = fl_max(member->peak_rss, fl_max(memory.hwm, rss(&memory)));
    member->inherited = fl_min(member->inherited, fl_member_held(member));
    member->highest_own = fl_max(member->highest_own, fl_member_held(member) - member->inherited);
}

static void read_descriptors(struct fl_member *member, int64_t now)
{
    int64_t descriptors = fl_process_descriptors(&member->process);
    if (descriptors > member->descriptors)
        member->descriptors_rose_at = now;
    if (descriptors != FL_UNKNOWN) {
        member->descriptors = descriptors;
        member->descriptors_are_cheap = true;
    }
}

void fl_member_first_sample(struct fl_member *member, const struct fl_member *parent)
{
    read_memory(member);
    fl_process_io(&member->process, &member->io);
    read_descriptors(member, member->first_seen);
    if (!member->stat.forked)
        return;
    member->sharing.parent_unknown = !parent;
    /* Until PSS says more, charge a fork only what both its size and its faults show is new. */
    int64_t held = fl_member_held(member);
    int64_t beyond_parent = parent ? fl_max(held - fl_member_held(parent), 0) : 0;
    member->inherited = held - fl_min(beyond_parent, fl_member_faults(member) * fl_page_size());
    member->highest_own = 0;
    member->spike = (struct fl_spike){ 0 }; /* its high-water mark began as its parent's */
}

static void begin_new_program(struct fl_member *member)
{
    member->memory = no_memory;
    member->inherited = member->shmem_share = 0;
    member->sharing.has_forked = member->sharing.ever_read = false;
    member->sharing.execs++;
    member->stacks.is_python = false;
    member->stacks.next_search = member->stacks.searched_size = 0;
    member->identity.stale = member->cgroup_stale = true;
}

static bool has_run(struct fl_member *member, int64_t now)
{
    if (now - member->last_busy < STAYS_BUSY)
        return true;
    int64_t clock = fl_process_cpu_clock(&member->process), before = member->cpu_clock;
    member->cpu_clock = clock;
    return clock < 0 || clock != before;
}

static bool sample(struct fl_member *member, const struct fl_session *session, int64_t now,
                   bool thorough)
{
    bool ran = has_run(member, now);
    member->ran |= ran;
    member->runs += ran;
    if (!ran && !thorough)
        return true;
    struct fl_stat before = member->stat, stat;
    int result = fl_process_stat(&member->process, &stat);
    if (result)
        return result != -ESRCH;
    member->stat = stat;
    if (stat.dying && member->dying_since == FL_UNKNOWN)
        member->dying_since = fl_session_now(session);
    else if (!stat.dying && !stat.zombie) /* exec in another thread kills only the first */
        member->dying_since = FL_UNKNOWN;
    if (stat.cpu_user != before.cpu_user || stat.cpu_system != before.cpu_system)
        member->last_busy = now;
    if (!stat.image) /* a dying process shows none */
        member->stat.image = before.image;
    if (stat.forked != before.forked || member->stat.image != before.image)
        begin_new_program(member);
    member->identity.stale |= strcmp(stat.comm, before.comm) != 0;

    bool resized = fl_member_faults(member) != member->faults_at_reading ||
                   stat.rss_pages != before.rss_pages || stat.virtual_size != before.virtual_size ||
                   member->memory.anon == FL_UNKNOWN;
    if (resized || stat.zombie)
        read_memory(member);
    if (stat.cpu_system != before.cpu_system || stat.zombie || (thorough && member->ran))
        fl_process_io(&member->process, &member->io);
    /* Opening hundreds takes less than a tick of CPU time, so that is no sign of it. */
    if ((thorough && member->ran) || (ran && now - member->descriptors_rose_at < STAYS_OPENING))
        read_descriptors(member, now);
    member->stirred |=
        resized || stat.cpu_system != before.cpu_system || stat.child_faults != before.child_faults;
    member->resized |= resized;
    if (thorough) {
        member->cgroup_stale |= member->resized || member->root;
        member->ran = member->resized = false;
    }
    return !stat.zombie || stat.threads > 1;
}

bool fl_member_sample(struct fl_member *member, const struct fl_session *session, int64_t now,
                      bool thorough)
{
    struct fl_memory before = member->memory;
    int64_t start = fl_session_now(session);
    bool alive = sample(member, session, now, thorough);
    bool rose = before.hwm != FL_UNKNOWN && member->memory.hwm > before.hwm;
    if (member->probe.guests && (rose || rss(&member->memory) != rss(&before))) {
        struct fl_memory_trail *trail = &member->probe.trail;
        int64_t end = fl_session_now(session);
        if (rose)
            fl_memory_trail_add(trail, (struct fl_memory_level){ member->probe.hwm_held_at, end,
                                                                 member->memory.hwm });
        fl_memory_trail_add(trail, (struct fl_memory_level){ start, end, rss(&member->memory) });
    }
    member->probe.hwm_held_at = start;
    return alive;
}

void fl_member_final_hwm(struct fl_member *member, int64_t hwm)
{
    if (hwm <= member->peak_rss)
        return;
    struct fl_memory last = member->memory;
    last.hwm = hwm;
    note_spike(member, &last);
    member->peak_rss = hwm;
}

/* The last bits of a large count of bytes are noise, and would be a fifth of a recording. */
static int64_t rounded(int64_t bytes)
{
    return bytes >= FL_MIB ? bytes - bytes % FL_KIB : bytes;
}

void fl_member_write(struct fl_member *member, struct fl_session *session, int64_t now)
{
    if (!fl_member_holds_memory(member))
        return;
    const int64_t row[FL_PROCESS_COLUMNS] = {
        [FL_PROCESS_RSS] = rss(&member->memory),
        [FL_PROCESS_ANON] = member->memory.anon,
        [FL_PROCESS_FILE] = member->memory.file,
        [FL_PROCESS_SHMEM] = member->memory.shmem,
        [FL_PROCESS_SWAP] = member->memory.swap,
        [FL_PROCESS_HWM] = member->memory.hwm,
        [FL_PROCESS_PAGE_TABLES] = member->memory.page_tables,
        [FL_PROCESS_OWN] = member->own,
        [FL_PROCESS_CPU_USER] = member->stat.cpu_user,
        [FL_PROCESS_CPU_SYSTEM] = member->stat.cpu_system,
        [FL_PROCESS_MINOR_FAULTS] = member->stat.minor_faults,
        [FL_PROCESS_MAJOR_FAULTS] = member->stat.major_faults,
        [FL_PROCESS_READ] = rounded(member->io.read),
        [FL_PROCESS_WRITTEN] = rounded(member->io.written),
        [FL_PROCESS_DISK_READ] = member->io.disk_read,
        [FL_PROCESS_DISK_WRITTEN] = member->io.disk_written,
        [FL_PROCESS_THREADS] = member->stat.threads,
        [FL_PROCESS_DESCRIPTORS] = member->descriptors,
        [FL_PROCESS_MAPPINGS] = member->mappings,
    };
    if (memcmp(row, member->written, sizeof row) == 0)
        return;
    memcpy(member->written, row, sizeof row);
    fl_writer_row(session->writer, member->track, &fl_process_layout, now, row);
}
