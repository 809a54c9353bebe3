#include "recording/spool_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/filesystems.h"
#include "base/io.h"
#include "recording/locate.h"
#include "recording/names.h"
#include "recording/shipping.h"
#include "recording/unshipped.h"

#define PREFIX "floodline-"

enum {
    ATTEMPTS = 8,
    ROOM_FOR_NAMES = 256,
};

static int make_directory(char *path)
{
    for (char *end = path + 1; end[-1]; end++) {
        char next = *end;
        if (next && next != '/')
            continue;
        *end = '\0';
        int result = mkdir(path, 0700) && errno != EEXIST ? -errno : 0;
        result = result && access(path, F_OK) == 0 ? 0 : result;
        *end = next;
        if (result)
            return result;
    }
    return 0;
}

int fl_spool_folder_check(const char *path, const char **drawback, struct fl_error *error)
{
    char trial[PATH_MAX];
    snprintf(trial, sizeof trial, "%s", path);
    int result =
        strlen(path) < sizeof trial - ROOM_FOR_NAMES ? make_directory(trial) : -ENAMETOOLONG;
    snprintf(trial, sizeof trial, "%s/floodline-XXXXXX", path);
    if (!result && (!mkdtemp(trial) || rmdir(trial)))
        result = -errno;
    if (result)
        return fl_fail(error, result, "cannot spool in '%.800s': %s", path, strerror(-result));
    struct statfs filesystem = { 0 };
    statfs(path, &filesystem);
    *drawback = NULL;
    if (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC)
        *drawback = "is in memory (tmpfs): what it holds counts against the job's limit";
    else if (fl_filesystem_kind(&filesystem) != FL_FILESYSTEM_OTHER)
        *drawback = "is itself on a shared filesystem, so it spares none";
    return 0;
}

/* The directory may be everybody's, as /tmp is. */
static int open_own(int parent, const char *name, bool make)
{
    if (make && mkdirat(parent, name, 0700) && errno != EEXIST)
        return -errno;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid())
        return fd;
    close(fd);
    return -EPERM;
}

static struct fl_file_name host_name(void)
{
    struct fl_file_name host = { "" };
    gethostname(host.text, HOST_NAME_MAX + 1);
    host.text[strcspn(host.text, "/")] = '\0';
    return host;
}

/* Without a look at the path's filesystem, which may have stalled. */
static void append_absolute(struct fl_buffer *out, const char *path)
{
    char here[PATH_MAX];
    if (*path != '/' && getcwd(here, sizeof here))
        fl_buffer_printf(out, "%s/", here);
    fl_buffer_printf(out, "%s", path);
}

static int enter(const char *path, const struct fl_folder *shared, bool make,
                 struct fl_folder *folder)
{
    *folder = (struct fl_folder){ .fd = -1, .seat = -1 };
    snprintf(folder->path, sizeof folder->path, "%s/" PREFIX "%s-%s.flood", path, shared->run_id,
             host_name().text);
    memcpy(folder->run_id, shared->run_id, sizeof folder->run_id);
    memcpy(folder->stream, shared->stream, sizeof folder->stream);
    int recording = open_own(AT_FDCWD, folder->path, make);
    int run = recording < 0 ? recording : open_own(recording, folder->run_id, make);
    fl_close(&recording);
    folder->fd = run < 0 ? -1 : run;
    return run < 0 ? run : 0;
}

void fl_spool_folder_find(const char *path, const struct fl_folder *shared,
                          struct fl_folder *folder)
{
    enter(path, shared, false, folder);
}

static struct fl_file_name lock_name(const char *stream)
{
    struct fl_file_name name;
    snprintf(name.text, sizeof name.text, "%.127s.lock", stream);
    return name;
}

bool fl_spool_folder_holds(const struct fl_folder *folder, const char *stream)
{
    return folder->fd >= 0 && faccessat(folder->fd, lock_name(stream).text, F_OK, 0) == 0;
}

size_t fl_spool_folder_count(const struct fl_folder *folder)
{
    struct fl_names streams = { 0 };
    size_t count = 0;
    if (folder->fd >= 0)
        fl_locate_streams(folder->fd, &streams);
    for (size_t i = 0; i < streams.count; i++)
        count += fl_spool_folder_holds(folder, streams.items[i]);
    fl_names_free(&streams);
    return count;
}

static int write_destination(int lock, const struct fl_folder *shared)
{
    struct fl_buffer path = { 0 };
    append_absolute(&path, shared->path);
    fl_buffer_printf(&path, "/%s", shared->run_id);
    int result = path.failed ? -ENOMEM : fl_write_all(lock, path.data, path.len);
    fl_buffer_free(&path);
    return result;
}

static int take_lock(struct fl_spool_folder *spool, int flags)
{
    spool->lock = openat(spool->folder.fd, lock_name(spool->folder.stream).text,
                         O_RDWR | O_CLOEXEC | flags, 0600);
    int result = spool->lock < 0 || flock(spool->lock, LOCK_EX | LOCK_NB) ? -errno : 0;
    if (result)
        fl_close(&spool->lock);
    return result;
}

int fl_spool_folder_open(const char *path, const struct fl_folder *shared, int64_t max_size,
                         struct fl_spool_folder *spool)
{
    /* Another recorder of this host may be removing the folders as it leaves. */
    int result = -ENOENT;
    for (int attempt = 0; result == -ENOENT && attempt < ATTEMPTS; attempt++) {
        result = enter(path, shared, true, &spool->folder);
        result = result ? result : take_lock(spool, O_CREAT);
        if (result)
            fl_close(&spool->folder.fd);
    }
    if (result)
        return result;
    result = write_destination(spool->lock, shared);
    result = result ? result : fl_folder_reserve_tail(&spool->folder, max_size);
    if (result)
        fl_spool_folder_remove(spool);
    return result;
}

int fl_spool_folder_announce(const struct fl_spool_folder *spool, const struct fl_folder *shared)
{
    struct fl_buffer path = { 0 };
    append_absolute(&path, spool->folder.path);
    int result = path.failed ? -ENOMEM
                             : fl_unshipped_mark(shared->fd, spool->folder.stream, host_name().text,
                                                 path.data);
    fl_buffer_free(&path);
    return result;
}

/* The lock goes first, so that nobody ships what an interrupted removal leaves. */
static void remove_stream(struct fl_spool_folder *spool)
{
    const struct fl_folder *folder = &spool->folder;
    unlinkat(folder->fd, lock_name(folder->stream).text, 0);
    DIR *listing = fl_list_folder(folder->fd);
    for (struct fl_file_id id; listing && fl_next_stream_file(listing, &id);)
        if (strcmp(id.stream, folder->stream) == 0)
            unlinkat(folder->fd, fl_file_name(id.stream, id.kind, id.index).text, 0);
    if (listing)
        closedir(listing);
    fl_close(&spool->lock);
}

static void leave(struct fl_folder *folder)
{
    char run[sizeof folder->path + sizeof folder->run_id];
    snprintf(run, sizeof run, "%s/%s", folder->path, folder->run_id);
    fl_close(&folder->fd);
    rmdir(run);
    rmdir(folder->path);
}

void fl_spool_folder_remove(struct fl_spool_folder *spool)
{
    remove_stream(spool);
    leave(&spool->folder);
}

enum disposal {
    DISCARD,
    SHIP,
    SHIP_AS_ADDRESSED,
};

struct clearance {
    enum disposal disposal;
    struct fl_folder shared; /* as addressed, only the run's id is needed */
    size_t cleared;
};

static int dispose(const struct fl_spool_folder *spool, struct clearance *clearance)
{
    struct fl_folder *shared = &clearance->shared;
    struct fl_shipping shipping = { .from = spool->folder.fd,
                                    .to = shared->fd,
                                    .stream = spool->folder.stream };
    if (clearance->disposal == DISCARD) {
        fl_unshipped_clear(shared->fd, shipping.stream);
        return 0;
    }
    if (clearance->disposal == SHIP)
        return fl_ship(&shipping, FL_SHIP_LAST);
    ssize_t len = fl_reread(spool->lock, shared->path, sizeof shared->path);
    if (len < 0)
        return (int)len;
    shipping.to = open(shared->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = shipping.to < 0 ? -errno : fl_ship(&shipping, FL_SHIP_LAST);
    fl_close(&shipping.to);
    return result;
}

static int clear(const char *path, struct clearance *clearance)
{
    struct fl_spool_folder spool;
    if (enter(path, &clearance->shared, false, &spool.folder))
        return 0;
    struct fl_names streams = { 0 };
    int result = fl_locate_streams(spool.folder.fd, &streams);
    for (size_t i = 0; i < streams.count; i++) {
        snprintf(spool.folder.stream, sizeof spool.folder.stream, "%s", streams.items[i]);
        if (take_lock(&spool, 0))
            continue;
        /* Whoever held the lock before us may have finished the work. */
        if (fl_spool_folder_holds(&spool.folder, spool.folder.stream)) {
            int failure = dispose(&spool, clearance);
            if (!failure)
                remove_stream(&spool);
            clearance->cleared += !failure;
            result = result ? result : failure;
        }
        fl_close(&spool.lock);
    }
    if (streams.count || clearance->disposal != SHIP_AS_ADDRESSED) /* or it may be just starting */
        leave(&spool.folder);
    fl_close(&spool.folder.fd);
    fl_names_free(&streams);
    return result;
}

int fl_spool_folder_rescue(const char *path, const struct fl_folder *shared)
{
    return clear(path, &(struct clearance){ .disposal = SHIP, .shared = *shared });
}

void fl_spool_folder_discard(const char *path, const struct fl_folder *shared)
{
    clear(path, &(struct clearance){ .disposal = DISCARD, .shared = *shared });
}

/* False unless the name is that of a spool of this host. */
static bool parse_run(const char *name, struct fl_folder *run)
{
    char ending[sizeof(struct fl_file_name) + sizeof "-.flood"];
    size_t len = strlen(name), prefix = strlen(PREFIX);
    size_t suffix = (size_t)snprintf(ending, sizeof ending, "-%s.flood", host_name().text);
    if (len <= prefix + suffix || len - prefix - suffix >= sizeof run->run_id ||
        strncmp(name, PREFIX, prefix) != 0 || strcmp(name + len - suffix, ending) != 0)
        return false;
    memcpy(run->run_id, name + prefix, len - prefix - suffix);
    return true;
}

void fl_spool_folder_sweep(const char *path, const struct fl_folder *shared,
                           void (*report)(void *context, const char *message), void *context)
{
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct clearance earlier = { .disposal = SHIP_AS_ADDRESSED };
        if (!parse_run(entry->d_name, &earlier.shared) ||
            strcmp(earlier.shared.run_id, shared->run_id) == 0)
            continue;
        int result = clear(path, &earlier);
        char message[1280], cause[128];
        if (result)
            snprintf(message, sizeof message,
                     "an earlier run left %.400s/%s, which cannot be shipped to %.400s: %s", path,
                     entry->d_name, earlier.shared.path, strerror_r(-result, cause, sizeof cause));
        else
            snprintf(message, sizeof message,
                     "shipped what an earlier run left in the spool to %.400s",
                     earlier.shared.path);
        if (result || earlier.cleared)
            report(context, message);
    }
    closedir(listing);
}
