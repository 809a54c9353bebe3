#include "launch/pty.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_slave(int master)
{
    char path[64];
    if (grantpt(master) || unlockpt(master) || ptsname_r(master, path, sizeof path))
        return -1;
    return open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

/* Modes read or set through a master are its slave's. */
static void set_slave_modes(struct fl_pty *pty, const struct termios *modes)
{
    pty->real_modes = *modes;
    tcsetattr(pty->master, TCSANOW, modes);
    pty->slave_modes = *modes;
}

int fl_pty_open(struct fl_pty *pty, int real, int ends[2])
{
    struct termios modes;
    if (tcgetattr(real, &modes))
        return -errno;
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0)
        return -errno;
    int slave = open_slave(master);
    if (slave < 0) {
        int error = -errno;
        close(master);
        return error;
    }
    *pty = (struct fl_pty){ .real = real, .master = master, .job_group = getpgrp() };
    set_slave_modes(pty, &modes);
    fl_pty_copy_size(pty);
    ends[0] = master;
    ends[1] = slave;
    return 0;
}

bool fl_pty_copy_size(struct fl_pty *pty)
{
    struct winsize size;
    if (ioctl(pty->real, TIOCGWINSZ, &size) || memcmp(&size, &pty->size, sizeof size) == 0)
        return false;
    pty->size = size;
    ioctl(pty->master, TIOCSWINSZ, &size);
    return true;
}

/* c_cflag is left out: it describes a serial line, and a pseudo-terminal overrides it. */
static bool same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

static bool job_has_terminal(const struct fl_pty *pty)
{
    pid_t foreground = tcgetpgrp(pty->real);
    /* There is no background on a terminal that does not control us. */
    return foreground < 0 || foreground == pty->job_group;
}

void fl_pty_mirror_modes(struct fl_pty *pty)
{
    struct termios real, slave;
    /* In the background the real modes are the shell's: neither ours to set nor to take. */
    if (tcgetattr(pty->real, &real) || tcgetattr(pty->master, &slave) || !job_has_terminal(pty))
        return;
    if (!same_modes(&slave, &pty->slave_modes)) {
        slave.c_cflag = real.c_cflag;
        tcsetattr(pty->real, TCSANOW, &slave);
        pty->real_modes = pty->slave_modes = slave;
    } else if (!same_modes(&real, &pty->real_modes)) {
        set_slave_modes(pty, &real);
    }
}

static bool adds_carriage_returns(int master)
{
    struct termios modes;
    return tcgetattr(master, &modes) == 0 && (modes.c_oflag & OPOST) && (modes.c_oflag & ONLCR);
}

ssize_t fl_pty_read(const struct fl_pty *pty, char *bytes, size_t size)
{
    ssize_t got = read(pty->master, bytes, size / 2);
    if (got <= 0 || !adds_carriage_returns(pty->master))
        return got;
    /* The slave adds "\r\n" in one piece, but a read may end between the two. */
    size_t len = (size_t)got;
    while (bytes[len - 1] == '\r' && len < size && read(pty->master, bytes + len, 1) == 1)
        len++;
    size_t kept = 0;
    for (size_t i = 0; i < len; i++)
        if (bytes[i] != '\r' || i + 1 == len || bytes[i + 1] != '\n')
            bytes[kept++] = bytes[i];
    return (ssize_t)kept;
}
