/* A pseudo-terminal that stands in for the real one as the job's output. The real one remains the
 * job's input and controlling terminal, so the two must keep the same modes and size. */
#ifndef FL_PTY_H
#define FL_PTY_H
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/types.h>
#include <termios.h>

struct fl_pty {
    int real, master; /* borrowed */
    pid_t job_group;
    /* As last seen, to tell which side has changed: */
    struct termios real_modes, slave_modes;
    struct winsize size;
};

/* Opens a pseudo-terminal like `real`: the master in ends[0] and the slave in ends[1], both the
 * caller's to close. 0 or -errno. */
int fl_pty_open(struct fl_pty *pty, int real, int ends[2]);

/* Copies the real size. True if it has changed since this process last did so. */
bool fl_pty_copy_size(struct fl_pty *pty);

/* Copies modes from the side that changed to the other, if the job is in the foreground. */
void fl_pty_mirror_modes(struct fl_pty *pty);

/* Reads like read(2) what the job wrote, as it was before the slave turned "\n" into "\r\n". */
ssize_t fl_pty_read(const struct fl_pty *pty, char *bytes, size_t size);
#endif
