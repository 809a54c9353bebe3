/* Ways to harm a recording. */
#ifndef DAMAGE_FIXTURE_H
#define DAMAGE_FIXTURE_H
#include "recording_fixture.h"

#include <glob.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "recording/head.h"

static inline struct fl_buffer contents_of(const char *path)
{
    struct fl_buffer contents = { 0 };
    assert_int_equal(fl_read_file(AT_FDCWD, path, &contents, SIZE_MAX), 0);
    return contents;
}

static inline void rewrite(const char *path, const char *bytes, size_t len)
{
    int fd = open(path, O_WRONLY);
    assert_int_equal(fl_write_all(fd, bytes, len) | ftruncate(fd, (off_t)len), 0);
    close(fd);
}

static inline void kill_and_reap(pid_t child)
{
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

/* Rewrites a file with valid checksums, with an unknown block after each, and `changes` bytes of
 * each plain payload but the head's made random. */
static inline void reseal(const char *path, const struct fl_buffer *bytes, int changes,
                          uint64_t *seed)
{
    struct fl_sealer sealer = { 0 };
    struct fl_codec codec = { 0 };
    struct fl_block block;
    for (size_t at = 0; at < bytes->len; at += FL_BLOCK_HEADER_SIZE + block.stored_size) {
        char payload[1 << 14];
        const char *stored = bytes->data + at + FL_BLOCK_HEADER_SIZE;
        assert_true(fl_block_parse(bytes->data + at, &block) && block.raw_size <= sizeof payload);
        memcpy(payload, stored, block.stored_size);
        if (block.codec)
            fl_expand(&codec, payload, block.raw_size, stored, block.stored_size);
        for (int i = 0; i < changes && block.kind != FL_BLOCK_HEAD; i++)
            payload[next_random(seed) % (i || block.kind > FL_BLOCK_CARRIED ? block.raw_size : 8)] =
                (char)next_random(seed);
        fl_seal(&sealer, block, payload);
        struct fl_block unknown = block;
        unknown.kind = 200;
        fl_seal(&sealer, unknown, payload);
    }
    rewrite(path, sealer.bytes.data, sealer.bytes.len);
    fl_buffer_free(&sealer.bytes);
    fl_codec_free(&codec);
}

static inline bool a_thread_is_opening(void)
{
    glob_t threads = { 0 };
    bool found = false;
    glob("/proc/self/task/*/syscall", 0, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char text[256];
        fl_read_small(AT_FDCWD, threads.gl_pathv[i], text, sizeof text);
        found |= strtol(text, NULL, 10) == SYS_openat;
    }
    globfree(&threads);
    return found;
}

/* Opening a FIFO in place of the tail holds the I/O thread until someone reads it. */
static inline struct path start_stalled(struct job *job, int64_t max_size)
{
    create_folder(job, PATH, max_size);
    struct path tail = file_of(job, FL_FILE_TAIL, 0);
    assert_int_equal(unlink(tail.text) | mkfifo(tail.text, 0600), 0);
    start_stream(job, max_size, WALL_ORIGIN);
    for (int64_t deadline = fl_now() + 5 * FL_SECOND;
         !a_thread_is_opening() && fl_now() < deadline;)
        nap();
    return tail;
}
#endif
