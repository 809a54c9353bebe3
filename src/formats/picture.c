#include "formats/picture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"

static const struct fl_format formats[] = {
    { .name = "png", .extension = ".png", .binary = true },
    { .name = "svg", .extension = ".svg" },
    { .name = "pdf", .extension = ".pdf", .binary = true },
};

const struct fl_format *fl_picture_format(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(formats); i++)
        if (strcasecmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

int fl_picture_start(struct fl_picture *picture, const struct fl_format *format,
                     struct fl_error *error)
{
    char number[16];
    int made = memfd_create("picture", MFD_CLOEXEC);
    /* Python inherits the copy, which must not be one of its standard descriptors. */
    picture->file = made < 0 ? -1 : fcntl(made, F_DUPFD, 3);
    int result = picture->file < 0 ? -errno : 0;
    fl_close(&made);
    if (result)
        return fl_fail(error, result, "cannot make a file in memory: %s", strerror(-result));
    snprintf(number, sizeof number, "%d", picture->file);
    result = fl_python_start(&picture->helper, "floodline._pictures", "matplotlib",
                             (const char *const[]){ format->name, number, NULL }, error);
    if (result)
        fl_close(&picture->file);
    return result;
}

static int read_back(int file, struct fl_buffer *out)
{
    off_t size = lseek(file, 0, SEEK_END);
    void *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return -errno;
    fl_buffer_append(out, bytes, (size_t)size);
    munmap(bytes, (size_t)size);
    return 0;
}

int fl_picture_draw(struct fl_picture *picture, const struct fl_buffer *request,
                    struct fl_buffer *out, struct fl_error *error)
{
    if (request->failed) {
        fl_picture_abandon(picture);
        return fl_fail(error, -ENOMEM, "out of memory");
    }
    fl_python_send(&picture->helper, request->data, request->len);
    int result = fl_python_finish(&picture->helper, error);
    if (!result && (result = read_back(picture->file, out)))
        fl_fail(error, result, "cannot read what matplotlib drew: %s", strerror(-result));
    fl_close(&picture->file);
    return result;
}

void fl_picture_abandon(struct fl_picture *picture)
{
    struct fl_error ignored;
    kill(picture->helper.pid, SIGKILL);
    fl_python_finish(&picture->helper, &ignored);
    fl_close(&picture->file);
}
