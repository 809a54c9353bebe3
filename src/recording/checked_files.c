#include "recording/checked_files.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"

#define LIFETIME (600 * FL_SECOND)
#define SMALLEST_FILE (256 * FL_KIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fl_checked_file *known;

static void forget(struct fl_checked_file *checked)
{
    free(checked->blocks);
    free(checked);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static struct fl_checked_file *take_known(const struct stat *status, int64_t now)
{
    struct fl_checked_file *found = NULL;
    pthread_mutex_lock(&lock);
    for (struct fl_checked_file **link = &known, *each; (each = *link) && !found;) {
        if (each->expires < now) {
            *link = each->next;
            forget(each);
        } else if (is_same(&each->status, status)) {
            *link = each->next;
            found = each;
        } else {
            link = &each->next;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

struct fl_checked_file *fl_checked_file_take(const struct fl_block_file *file)
{
    struct stat status;
    if (file->size < SMALLEST_FILE || fstat(file->fd, &status) || status.st_size != file->size)
        return NULL;
    int64_t now = fl_now();
    struct fl_checked_file *checked = take_known(&status, now);
    if (!checked && (checked = malloc(sizeof *checked)))
        *checked = (struct fl_checked_file){ .status = status, .expires = now + LIFETIME };
    return checked;
}

static int64_t end_of(const struct fl_checked_file *checked)
{
    return checked->count ? fl_found_end(&checked->blocks[checked->count - 1]) : 0;
}

void fl_checked_file_add(struct fl_checked_file *checked, const struct fl_found *found)
{
    if (checked && found->intact && found->offset == end_of(checked) &&
        FL_RESERVE(checked->blocks, checked->capacity, checked->count + 1))
        checked->blocks[checked->count++] = *found;
}

void fl_checked_file_return(struct fl_checked_file *checked)
{
    if (!checked)
        return;
    if (end_of(checked) != checked->status.st_size ||
        checked->blocks[checked->count - 1].block.kind != FL_BLOCK_END) {
        forget(checked);
        return;
    }
    pthread_mutex_lock(&lock);
    checked->next = known;
    known = checked;
    pthread_mutex_unlock(&lock);
}
