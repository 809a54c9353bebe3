#include "recorder/cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/io.h"

enum {
    MAX_LEVELS = 1024,
    MAX_DEPTH = 32
};
/* A level is still read for this long after its last member has gone. */
#define LINGER (2 * FL_SECOND)
/* Growth by this much has a process's cgroup checked at once, in case it has just moved. */
#define GROWTH_WORTH_A_CHECK (8 * FL_MIB)
#define SMALLEST_MOVE FL_MIB

static void sample_level(struct fl_cgroups *cgroups, struct fl_cgroup_level *level, int64_t now,
                         bool thorough);

/* Measured from the last look, so that a recorder that was stalled does not lose interest. */
static bool recent(const struct fl_cgroups *cgroups, int64_t time)
{
    return time >= cgroups->last_placed - LINGER;
}

static struct fl_cgroup_level *find_folder(const struct fl_cgroups *cgroups, const char *folder)
{
    struct fl_cgroup_level *level = cgroups->levels;
    while (level && strcmp(level->folder, folder) != 0)
        level = level->next;
    return level;
}

/* Returns `parent` if this folder can't be watched. */
static struct fl_cgroup_level *add_level(struct fl_cgroups *cgroups,
                                         const struct fl_cgroup_place *place,
                                         struct fl_cgroup_level *parent)
{
    struct fl_cgroup_level *level = cgroups->count < MAX_LEVELS ? calloc(1, sizeof *level) : NULL;
    if (!level || !(level->folder = strdup(place->folder)) ||
        !fl_cgroup_open(&level->files, place)) {
        free(level ? level->folder : NULL);
        free(level);
        return parent;
    }
    struct fl_session *session = cgroups->session;
    const char *path = place->folder[place->mount_len] ? place->folder + place->mount_len : "/";
    level->track = fl_writer_track(
        session->writer, "cgroup", parent ? parent->track : session->host,
        FL_ATTRS(FL_TEXT("path", path), FL_NUMBER("version", place->version),
                 FL_NUMBER("counts_kills", fl_cgroup_oom_kills(&level->files) != FL_UNKNOWN)));
    level->parent = parent;
    level->next = cgroups->levels;
    level->last_held_member = level->kills = level->first_shmem = FL_UNKNOWN;
    for (size_t i = 0; i < FL_CGROUP_COLUMNS; i++)
        level->row[i] = FL_UNKNOWN;
    cgroups->levels = level;
    cgroups->count++;
    return level;
}

/* The deepest level at or above `leaf` that has the memory controller. */
static struct fl_cgroup_level *add_levels(struct fl_cgroups *cgroups,
                                          const struct fl_cgroup_place *leaf)
{
    struct fl_cgroup_place place = *leaf;
    size_t lengths[MAX_DEPTH], depth = 0;
    do
        lengths[depth++] = strlen(place.folder);
    while (depth < MAX_DEPTH && fl_cgroup_ascend(&place));
    struct fl_cgroup_level *level = NULL;
    while (depth--) {
        place = *leaf;
        place.folder[lengths[depth]] = '\0';
        struct fl_cgroup_level *known = find_folder(cgroups, place.folder);
        struct fl_cgroup_level *parent = level;
        errno = 0;
        level = known ? known : add_level(cgroups, &place, parent);
        /* Those two mean that it has no memory controller, or was removed. */
        if (!depth && level == parent && errno != ENOENT && errno != ENODEV)
            cgroups->refused = cgroups->health.in_use;
    }
    return level;
}

/* A removed cgroup's name may be used again. Members may still point to the old level. */
static void forget_removed(struct fl_cgroups *cgroups)
{
    for (struct fl_cgroup_level **link = &cgroups->levels, *level; (level = *link);) {
        if (fl_cgroup_usage(&level->files) != FL_UNKNOWN) {
            link = &level->next;
            continue;
        }
        fl_cgroup_close(&level->files);
        fl_writer_retire(cgroups->session->writer, level->track,
                         fl_or(level->row[FL_CGROUP_PEAK], 0));
        *link = level->next;
        level->next = cgroups->removed;
        cgroups->removed = level;
        cgroups->count--;
    }
}

static struct fl_cgroup_level *level_of(struct fl_cgroups *cgroups, const char *membership)
{
    char line[PATH_MAX];
    if (!fl_cgroup_memory_line(membership, line, sizeof line) ||
        strcmp(line, cgroups->unplaced) == 0)
        return NULL;
    struct fl_cgroup_level *level = cgroups->levels;
    while (level && (!level->line || strcmp(level->line, line) != 0))
        level = level->next;
    if (level && fl_cgroup_usage(&level->files) != FL_UNKNOWN)
        return level;
    forget_removed(cgroups);
    struct fl_cgroup_place place;
    level = fl_cgroup_locate_here(line, &place) ? add_levels(cgroups, &place) : NULL;
    if (level) {
        free(level->line);
        level->line = strdup(line);
    } else {
        memcpy(cgroups->unplaced, line, sizeof line);
    }
    return level;
}

static void note_member_in(struct fl_cgroups *cgroups, struct fl_cgroup_level *level, int64_t now)
{
    if (level->last_held_member == now)
        return;
    bool newly_held = !recent(cgroups, level->last_held_member);
    level->last_held_member = now;
    if (newly_held) {
        level->kills_read_at = fl_session_now(cgroups->session);
        level->kills = fl_cgroup_oom_kills(&level->files);
    }
    for (; level; level = level->parent) {
        level->last_used = now;
        if (newly_held)
            sample_level(cgroups, level, now, true);
    }
}

void fl_cgroups_open(struct fl_cgroups *cgroups, struct fl_session *session, bool launching)
{
    *cgroups = (struct fl_cgroups){ .session = session,
                                    .health = { .source = "cgroup", .track = session->host } };
    char membership[8192];
    if (launching &&
        fl_read_small(AT_FDCWD, "/proc/self/cgroup", membership, sizeof membership) > 0)
        cgroups->ours = level_of(cgroups, membership);
    if (cgroups->ours)
        note_member_in(cgroups, cgroups->ours, 0);
}

void fl_cgroups_expect(struct fl_cgroups *cgroups, pid_t supervisor)
{
    char path[32], membership[8192];
    snprintf(path, sizeof path, "/proc/%d/cgroup", supervisor);
    if (fl_read_small(AT_FDCWD, path, membership, sizeof membership) <= 0)
        return;
    struct fl_cgroup_level *level = level_of(cgroups, membership);
    if (level)
        note_member_in(cgroups, level, cgroups->last_placed);
}

static void free_levels(struct fl_cgroup_level *first)
{
    for (struct fl_cgroup_level *level; (level = first); free(level)) {
        first = level->next;
        fl_cgroup_close(&level->files);
        free(level->folder);
        free(level->line);
    }
}

void fl_cgroups_close(struct fl_cgroups *cgroups)
{
    fl_health_finish(&cgroups->health, cgroups->session);
    free_levels(cgroups->levels);
    free_levels(cgroups->removed);
}

static void place(struct fl_cgroups *cgroups, const struct fl_tree *tree, struct fl_member *member)
{
    char membership[8192];
    struct fl_stat after;
    struct fl_cgroup_level *level = NULL;
    member->cgroup_stale = false;
    member->held_at_cgroup_check = fl_member_held(member);
    if (fl_read_small(member->process.folder, "cgroup", membership, sizeof membership) > 0)
        level = level_of(cgroups, membership);
    /* Version 1 shows a process that is exiting as a member of the root. */
    if (level != member->cgroup && (fl_process_stat(&member->process, &after) || after.exiting))
        level = NULL;
    if (!level && !member->cgroup) {
        const struct fl_member *parent = fl_tree_find(tree, member->stat.parent);
        level = parent && parent->cgroup ? parent->cgroup : cgroups->ours;
    }
    if (!level || level == member->cgroup)
        return;
    member->cgroup = level;
    fl_writer_annotate(cgroups->session->writer, member->track,
                       FL_ATTRS(FL_NUMBER("cgroup", level->track)));
}

static void forget_places(struct fl_cgroups *cgroups, struct fl_tree *tree)
{
    for (struct fl_cgroup_level *level = cgroups->levels; level; level = level->next) {
        free(level->line);
        level->line = NULL;
    }
    for (size_t i = 0; i < tree->count; i++)
        tree->members[i]->cgroup_stale = true;
    cgroups->unplaced[0] = '\0';
    cgroups->refused = false;
}

void fl_cgroups_place(struct fl_cgroups *cgroups, struct fl_tree *tree, int64_t now)
{
    bool repair = fl_health_wants_repair(&cgroups->health, now);
    if (repair)
        forget_places(cgroups, tree);
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        if (member->cgroup_stale ||
            fl_member_held(member) - member->held_at_cgroup_check >= GROWTH_WORTH_A_CHECK)
            place(cgroups, tree, member);
        if (member->cgroup)
            note_member_in(cgroups, member->cgroup, now);
    }
    cgroups->last_placed = now;
    if (cgroups->count && (repair || cgroups->health.state == FL_HEALTHY))
        fl_health_report(
            &cgroups->health, cgroups->session, cgroups->refused ? FL_DEGRADED : FL_HEALTHY,
            cgroups->refused ? "a process went to a cgroup that could not be opened" : NULL);
}

bool fl_cgroups_check_kills(struct fl_cgroups *cgroups)
{
    bool rose = false;
    for (struct fl_cgroup_level *level = cgroups->levels; level; level = level->next) {
        if (level->kills == FL_UNKNOWN || !recent(cgroups, level->last_held_member))
            continue;
        int64_t before = fl_session_now(cgroups->session);
        int64_t kills = fl_cgroup_oom_kills(&level->files);
        if (kills > level->kills) {
            fl_session_note_kills(cgroups->session, level->track, level->kills_read_at,
                                  kills - level->kills);
            level->kills = kills;
            rose = true;
        }
        level->kills_read_at = before;
    }
    return rose;
}

static bool moved(int64_t value, int64_t before)
{
    if (value == FL_UNKNOWN || before == FL_UNKNOWN)
        return value != before;
    return llabs(value - before) >= fl_max(SMALLEST_MOVE, before / 400);
}

static void sample_level(struct fl_cgroups *cgroups, struct fl_cgroup_level *level, int64_t now,
                         bool thorough)
{
    int64_t *row = level->row;
    if (level->files.machine) /* the host's own series say all that it could */
        return;
    int64_t limit = thorough ? fl_cgroup_limit(&level->files) : row[FL_CGROUP_LIMIT];
    if (limit == FL_UNKNOWN && !recent(cgroups, level->last_held_member))
        return;
    int64_t usage = fl_cgroup_usage(&level->files), peak = fl_cgroup_peak(&level->files);
    /* At the limit usage stands still, while the job's memory pushes out the page cache. */
    bool full = limit != FL_UNKNOWN && usage > limit - limit / 20;
    if (usage == FL_UNKNOWN ||
        !(thorough || (full && cgroups->job_moved) || moved(usage, row[FL_CGROUP_USAGE]) ||
          moved(peak, row[FL_CGROUP_PEAK])))
        return;
    struct fl_cgroup_detail detail;
    fl_cgroup_read_detail(&level->files, &detail);
    row[FL_CGROUP_LIMIT] = limit;
    row[FL_CGROUP_USAGE] = usage;
    row[FL_CGROUP_PEAK] = peak;
    row[FL_CGROUP_HELD] = detail.cache == FL_UNKNOWN ? FL_UNKNOWN : fl_max(usage - detail.cache, 0);
    row[FL_CGROUP_ANON] = detail.anon;
    row[FL_CGROUP_SHMEM] = detail.shmem;
    row[FL_CGROUP_CACHE] = detail.cache;
    row[FL_CGROUP_REFAULTS] = detail.refaults;
    row[FL_CGROUP_LIMIT_HITS] = detail.limit_hits;
    row[FL_CGROUP_OOM_KILLS] = level->kills;
    row[FL_CGROUP_STALL] = detail.stall;
    level->first_shmem = fl_or(level->first_shmem, detail.shmem);
    if (memcmp(level->previous, row, sizeof level->row) != 0)
        fl_writer_row(cgroups->session->writer, level->track, &fl_cgroup_layout, now, row);
}

void fl_cgroups_sample(struct fl_cgroups *cgroups, int64_t now, bool thorough, bool job_stirred,
                       bool job_moved)
{
    cgroups->job_moved = job_moved;
    for (struct fl_cgroup_level *level = cgroups->levels; level; level = level->next) {
        memcpy(level->previous, level->row, sizeof level->row);
        /* Near a limit, what neighbours do matters too. */
        bool tight = level->row[FL_CGROUP_HELD] > fl_or(level->row[FL_CGROUP_LIMIT], INT64_MAX) / 2;
        if (recent(cgroups, level->last_used) && (thorough || job_stirred || tight))
            sample_level(cgroups, level, now, thorough);
    }
}

const struct fl_cgroup_level *fl_cgroup_common_level(const struct fl_cgroup_level *one,
                                                     const struct fl_cgroup_level *other)
{
    for (; one; one = one->parent)
        for (const struct fl_cgroup_level *above = other; above; above = above->parent)
            if (above == one)
                return one;
    return NULL;
}

int64_t fl_cgroup_level_limit(const struct fl_cgroup_level *level)
{
    int64_t smallest = FL_UNKNOWN;
    for (; level; level = level->parent)
        if (level->row[FL_CGROUP_LIMIT] != FL_UNKNOWN)
            smallest = fl_min(fl_or(smallest, INT64_MAX), level->row[FL_CGROUP_LIMIT]);
    return smallest;
}

int64_t fl_cgroup_level_headroom(const struct fl_cgroup_level *level)
{
    int64_t least = FL_UNKNOWN;
    for (; level; level = level->parent) {
        int64_t limit = level->row[FL_CGROUP_LIMIT], held = fl_or(level->row[FL_CGROUP_HELD], 0);
        if (limit != FL_UNKNOWN)
            least = fl_min(fl_or(least, INT64_MAX), fl_max(limit - held, 0));
    }
    return least;
}
