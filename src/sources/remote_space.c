#include "sources/remote_space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "sources/procfs.h"

static ssize_t read_directly(pid_t pid, uint64_t address, void *out, size_t size)
{
    struct iovec theirs = { (void *)(uintptr_t)address, size }; // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(pid, &(struct iovec){ out, size }, 1, &theirs, 1, 0);
}

static bool read_remote(void *context, uint64_t address, void *out, size_t size)
{
    const struct fl_remote_space *remote = context;
    ssize_t len = remote->file < 0 ? read_directly(remote->pid, address, out, size)
                                   : pread(remote->file, out, size, (off_t)address);
    return len == (ssize_t)size;
}

/* Address 0 is not mapped. The file of a program that has gone is empty instead. */
static bool is_live(int file)
{
    char byte;
    return file >= 0 && pread(file, &byte, 1, 0) != 0 && errno == EIO;
}

int fl_remote_space_open(struct fl_remote_space *remote, pid_t pid, int lent)
{
    *remote = (struct fl_remote_space){ { read_remote, remote }, pid, -1 };
    char path[32], byte;
    /* A seccomp filter may answer that call by killing us. */
    if (prctl(PR_GET_SECCOMP) <= 0 && (read_directly(pid, 0, &byte, 1) == 1 || errno == EFAULT)) {
        fl_close(&lent);
        return 0;
    }
    if (is_live(lent)) {
        remote->file = lent;
        return 0;
    }
    fl_close(&lent);
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    remote->file = open(path, O_RDONLY | O_CLOEXEC);
    if (remote->file >= 0)
        return 0;
    return errno == EACCES || errno == EPERM ? -EPERM : -ESRCH;
}

void fl_remote_space_close(struct fl_remote_space *remote)
{
    fl_close(&remote->file);
}

bool fl_may_be_memory_file(int fd)
{
    char path[32], target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(path, target, sizeof target - 1);
    return len > 4 && strstr(target, "/proc/") && strcmp(target + len - 4, "/mem") == 0;
}

enum fl_inspection fl_try_inspection(void)
{
    pid_t self = getpid(), child = fork();
    if (child == 0) {
        struct fl_remote_space memory;
        if (fl_remote_space_open(&memory, self, -1))
            _exit(FL_MAY_NOT_INSPECT);
        _exit(ptrace(PTRACE_SEIZE, self, NULL, NULL) ? FL_MAY_READ : FL_MAY_TRACE);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return FL_MAY_NOT_INSPECT;
    /* A seccomp filter may have killed it for ptrace. */
    return WIFEXITED(status) ? (enum fl_inspection)WEXITSTATUS(status) : FL_MAY_READ;
}

int64_t fl_ptrace_scope(void)
{
    char text[16];
    return fl_read_small(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", text, sizeof text) > 0
               ? fl_proc_number(text)
               : FL_UNKNOWN;
}
