#include "recorder/stacks/subject.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

/* What a look costs the main thread. */
#define OVERHEAD (20 * FL_MICROSECOND)

/* Memory matters more than stacks, and every process needs descriptors for that. */
static bool is_spare(int fd)
{
    return fd >= 0 && fd < sysconf(_SC_OPEN_MAX) / 2;
}

static void take_look(struct fl_task *task)
{
    struct fl_subject *subject = (struct fl_subject *)task;
    fl_look_take(&subject->look);
    if (subject->doing == FL_SURVEY)
        fl_bonds_read(&subject->new_bonds, &subject->look.waits, subject->look.pid);
}

static void free_subject(struct fl_task *task)
{
    struct fl_subject *subject = (struct fl_subject *)task;
    fl_look_close(&subject->look);
    fl_bonds_free(&subject->new_bonds);
    fl_bonds_free(&subject->bonds);
    free(task);
}

struct fl_subject *fl_subject_of(struct fl_session *session, struct fl_member *member)
{
    if (member->stacks.subject || member->ended || member->process.folder < 0)
        return member->stacks.subject;
    struct fl_subject *subject = calloc(1, sizeof *subject);
    int folder = subject ? fcntl(member->process.folder, F_DUPFD_CLOEXEC, 0) : -1;
    if (!is_spare(folder)) {
        fl_close(&folder);
        free(subject);
        return NULL;
    }
    subject->task = (struct fl_task){ .run = take_look, .release = free_subject };
    subject->log.session = session;
    subject->log.member = member;
    subject->execs = member->sharing.execs;
    fl_look_open(&subject->look, member->process.pid, folder);
    return member->stacks.subject = subject;
}

void fl_subject_let_go(struct fl_member *member)
{
    struct fl_subject *subject = member->stacks.subject;
    member->stacks.subject = NULL;
    if (subject->away) {
        subject->log.member = NULL;
        return;
    }
    fl_stack_log_flush(&subject->log, &subject->look);
    free_subject(&subject->task);
}

void fl_subject_borrow(struct fl_tree *tree, pid_t pid, int *memory)
{
    if (!fl_tree_find(tree, pid))
        fl_tree_discover(tree);
    struct fl_member *member = fl_tree_find(tree, pid);
    if (!member || member->ended)
        return;
    member->stacks.is_python = true;
    if (!fl_may_be_memory_file(*memory) || !is_spare(*memory))
        return;
    fl_close(&member->stacks.lent);
    member->stacks.lent = *memory;
    *memory = -1;
}

bool fl_subject_has_rested(const struct fl_subject *subject)
{
    const struct fl_member *member = subject->log.member;
    /* The clock of a thread that is running may lag. */
    return !subject->seek_python && !subject->log.forgotten &&
           !member->stacks.seen.counts[FL_STATE_RUNNING] && subject->look.clock >= 0 &&
           fl_process_cpu_clock(&member->process) == subject->look.clock;
}

void fl_subject_prepare(struct fl_subject *subject, enum fl_stack_depth depth, int64_t now)
{
    struct fl_member *member = subject->log.member;
    bool dump = subject->wanted == FL_DUMP;
    subject->look.request = (struct fl_look_request){
        .python = depth != FL_STACKS_OFF,
        .native = depth == FL_STACKS_NATIVE || (dump && depth != FL_STACKS_OFF),
        .may_pause = depth == FL_STACKS_NATIVE || (dump && subject->pause_for_dump),
        .every_stack = dump,
        .seek_python = subject->seek_python || dump,
        .new_program = subject->execs != member->sharing.execs,
        .lent = member->stacks.lent,
    };
    member->stacks.lent = -1;
    subject->execs = member->sharing.execs;
    subject->doing = subject->wanted;
    subject->wanted = FL_NO_ERRAND;
    subject->seek_python = false;
    subject->sent_at = now;
    subject->away = true;
}

/* NULL if there is nothing to say. */
static const char *outcome_of(const struct fl_subject *subject)
{
    const struct fl_look *look = &subject->look;
    if (!look->request.native && !(look->request.python && fl_seems_python(subject->log.member)))
        return look->python ? "sampled" : NULL;
    if (look->is_private)
        return "private";
    if (look->memory_error)
        return look->memory_error == -EPERM ? "denied" : NULL;
    if (look->native_error)
        return "native_denied";
    if (look->python_error == -ENOTSUP)
        return "unsupported";
    return look->python || look->request.may_pause ? "sampled" : NULL;
}

static void record_outcome(struct fl_subject *subject)
{
    const char *outcome = outcome_of(subject);
    if (!outcome || outcome == subject->outcome)
        return;
    subject->outcome = outcome;
    bool refused = subject->look.memory_error || subject->look.native_error;
    fl_writer_annotate(
        subject->log.session->writer, subject->log.member->track,
        FL_ATTRS(FL_TEXT("stacks", outcome),
                 FL_NUMBER("ptrace_scope", refused ? fl_ptrace_scope() : FL_UNKNOWN)));
}

static void note_mpi_call(struct fl_subject *subject)
{
    const struct fl_seen_thread *thread = fl_look_find_thread(&subject->look, subject->look.pid);
    struct fl_member *member = subject->log.member;
    bool read = thread && thread->stack == FL_STACK_READ && thread->call_count;
    member->stacks.read_at = read ? subject->dump_time : member->stacks.read_at;
    member->stacks.mpi_digest = read ? thread->mpi_digest : 0;
    member->stacks.in_mpi_at = member->stacks.mpi_digest ? subject->dump_time : 0;
}

void fl_subject_record(struct fl_subject *subject)
{
    struct fl_look *look = &subject->look;
    if (subject->doing == FL_DUMP) {
        note_mpi_call(subject);
        fl_stack_log_dump(&subject->log, look, subject->dump_time);
        look->clock = -1;
    } else {
        fl_stack_log_look(&subject->log, look);
        fl_pace_charge(&subject->pace, look->cost + OVERHEAD);
    }
    if (subject->doing == FL_SURVEY) {
        fl_bonds_free(&subject->bonds);
        subject->bonds = subject->new_bonds;
        subject->new_bonds = (struct fl_bonds){ 0 };
    }
    look->request.may_pause &= !subject->pause_for_dump; /* that was for this once */
    record_outcome(subject);
    if (look->python && subject->execs == subject->log.member->sharing.execs)
        subject->log.member->stacks.is_python = true;
    subject->doing = FL_NO_ERRAND;
    subject->sampled = look->python || look->request.may_pause;
}
