/* The filesystems that clusters share, by whose clock they date files. */
#ifndef FL_FILESYSTEMS_H
#define FL_FILESYSTEMS_H
#include <stdint.h>
#include <sys/vfs.h>

enum fl_filesystem_kind {
    FL_FILESYSTEM_OTHER,
    FL_FILESYSTEM_SERVER_DATED,
    FL_FILESYSTEM_CLIENT_DATED,
};

static inline enum fl_filesystem_kind fl_filesystem_kind(const struct statfs *filesystem)
{
    switch ((uint32_t)filesystem->f_type) {
    case 0x6969: /* NFS */
        return FL_FILESYSTEM_SERVER_DATED;
    case 0x0bd00bd0: /* Lustre */
    case 0x47504653: /* GPFS */
    case 0x00c36400: /* CephFS */
        return FL_FILESYSTEM_CLIENT_DATED;
    default:
        return FL_FILESYSTEM_OTHER;
    }
}
#endif
