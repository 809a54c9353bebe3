#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"

enum {
    HANG_CPU_SECONDS = 20
};

static const struct target targets[] = {
    { "recording", fuzz_recording }, { "pack", fuzz_pack },    { "stormlog", fuzz_import },
    { "gpufl", fuzz_import },        { "moose", fuzz_import }, { "snapshot", fuzz_import },
    { "rings", fuzz_rings },         { "text", fuzz_text },    { "http", fuzz_http },
    { "remote", fuzz_remote },
};

static char scratch[PATH_MAX];

const struct target *find_target(const char *name)
{
    for (size_t i = 0; name && i < FL_COUNT(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    abort();
}

void require(bool truth)
{
    if (!truth)
        abort();
}

static int remove_below(const char *path, const struct stat *status, int type, struct FTW *at)
{
    (void)status, (void)type;
    return at->level ? remove(path) : 0;
}

void empty_folder(const char *path)
{
    require(nftw(path, remove_below, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_scratch(void)
{
    empty_folder(scratch);
    rmdir(scratch);
}

static void report_hang(int signal)
{
    (void)signal;
    abort();
}

static void prepare(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/floodline-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    require(mkdtemp(scratch) && !chdir(scratch) && !mkdir("input", 0700) && !chdir("input"));
    atexit(remove_scratch);
    signal(SIGPROF, report_hang);
    signal(SIGPIPE, SIG_IGN);
}

/* What a target keeps from one input to the next goes in "..". */
void try_input(const struct target *target, const void *bytes, size_t len)
{
    if (!*scratch)
        prepare();
    setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = HANG_CPU_SECONDS }, NULL);
    target->run((struct fl_cursor){ .at = bytes, .left = len });
    setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
    empty_folder(".");
}

struct fl_cursor take_bytes(struct fl_cursor *input, size_t len)
{
    return fl_get_bytes(input, len < input->left ? len : input->left);
}

void take_into(struct fl_cursor *input, void *to, size_t size)
{
    struct fl_cursor bytes = take_bytes(input, size);
    memset(to, 0, size);
    memcpy(to, bytes.at, bytes.left);
}

uint64_t take_number(struct fl_cursor *input, size_t size)
{
    uint64_t number = 0;
    take_into(input, &number, size);
    return le64toh(number);
}

struct fl_cursor take_until(struct fl_cursor *input, const char *divider, size_t len)
{
    const char *found = memmem(input->at, input->left, divider, len);
    struct fl_cursor before = take_bytes(input, found ? (size_t)(found - input->at) : SIZE_MAX);
    take_bytes(input, len);
    return before;
}

char *copy_text(struct fl_cursor text)
{
    char *copy = strndup(text.at, text.left);
    require(copy);
    return copy;
}

void save(const char *path, const void *bytes, size_t len)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd >= 0) /* the input may have made a folder of that name */
        require(fl_write_all(fd, bytes, len) == 0);
    /* A reader would wait to see whether a newer tail still changes. */
    struct timespec earlier = { .tv_sec = time(NULL) - 10 };
    futimens(fd, (struct timespec[]){ earlier, earlier });
    fl_close(&fd);
}
