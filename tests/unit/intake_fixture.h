/* An intake that records this process, and the means to play its probe. */
#ifndef INTAKE_FIXTURE_H
#define INTAKE_FIXTURE_H
#include "recording_fixture.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "recorder/intake/guest.h"
#include "recorder/intake/intake.h"
#include "recorder/intake/ticks.h"

enum {
    CHUNKS = 4,
    RING_BYTES = sizeof(struct fl_ring) + CHUNKS * sizeof(struct fl_record[FL_CHUNK_RECORDS]),
};

struct stage {
    struct job job;
    struct fl_session session;
    struct fl_tree tree;
    struct fl_background *inquiries;
    struct fl_probe_port port;
    struct fl_intake *intake;
    struct fl_probe_page *page;
    struct fl_ring *ring;
    uint64_t written;
    uint32_t text_bytes;
    struct fl_reader *reader;
};

static inline int call(const struct stage *stage)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t len = strlen(stage->port.address);
    memcpy(address.sun_path + 1, stage->port.address, len);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + len);
    assert_int_equal(connect(connection, (struct sockaddr *)&address, size), 0);
    return connection;
}

/* Sends up to four copies of `file`, and hangs up. */
static inline void say(int connection, struct fl_handover handover, int file, size_t copies)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(4 * sizeof file)];
    } control = { .header = { CMSG_LEN(copies * sizeof file), SOL_SOCKET, SCM_RIGHTS } };
    for (size_t i = 0; i < copies; i++)
        memcpy(CMSG_DATA(&control.header) + i * sizeof file, &file, sizeof file);
    struct msghdr message = { .msg_iov = &(struct iovec){ &handover, sizeof handover },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = copies ? CMSG_SPACE(copies * sizeof file) : 0 };
    assert_int_equal(sendmsg(connection, &message, 0), sizeof handover);
    close(connection);
}

static inline int make_file(size_t size, int seals)
{
    int file = memfd_create("test", MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(file, (off_t)size), 0);
    assert_int_equal(fcntl(file, F_ADD_SEALS, seals), 0);
    return file;
}

static inline struct fl_handover greeting(const struct stage *stage, int kind)
{
    return (struct fl_handover){ FL_RING_VERSION, kind, stage->port.token, 7 };
}

static inline void *share(struct stage *stage, int connection, int kind, size_t size)
{
    int file = make_file(size, F_SEAL_SHRINK);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (kind == FL_HANDOVER_RING)
        ((struct fl_ring *)memory)->chunk_count = CHUNKS;
    say(connection, greeting(stage, kind), file, 1);
    close(file);
    return memory;
}

static inline void open_stage(struct stage *stage)
{
    memset(stage, 0, sizeof *stage);
    remove_tree(PATH);
    start_job(&stage->job, PATH, 64 * FL_MIB);
    stage->session = (struct fl_session){ .writer = stage->job.writer,
                                          .host = stage->job.track,
                                          .job = stage->job.track,
                                          .origin = fl_now(),
                                          .described = true };
    assert_int_equal(fl_probe_port_open(&stage->port), 0);
    fl_tree_open(&stage->tree, &stage->session, epoll_create1(0),
                 &(struct fl_recorder_options){ 0 });
    fl_tree_start(&stage->tree, getpid());
    stage->inquiries = fl_background_create();
    stage->intake = fl_intake_open(&stage->port, &stage->tree, stage->inquiries, 0);
    assert_non_null(stage->intake);
}

static inline void serve(struct stage *stage)
{
    do {
        fl_intake_knock(stage->intake);
        fl_intake_serve(stage->intake, true);
    } while (
        fl_intake_patience(stage->intake) == 0 ||
        (stage->tree.root->probe.guest &&
         fl_guest_awaits_identity(stage->tree.root->probe.guest, fl_session_now(&stage->session))));
    fl_intake_serve(stage->intake, true);
    fl_intake_weigh(stage->intake);
    fl_intake_snapshot(stage->intake);
}

static inline uint64_t ticks(const struct stage *stage)
{
    return fl_ticks_read_point(stage->port.clock).ticks;
}

static inline uint32_t define(struct stage *stage, const char *name)
{
    uint32_t id = stage->page->scope_count + 1;
    stage->page->scopes[id].text = stage->text_bytes;
    memcpy(stage->page->texts + stage->text_bytes, name, strlen(name) + 1);
    stage->text_bytes += strlen(name) + 3;
    stage->page->scope_count = id;
    return id;
}

/* Chunks are taken backwards, so that a reader that ignored their order would fail. */
static inline void put(struct stage *stage, struct fl_record record)
{
    uint64_t place = stage->written / FL_CHUNK_RECORDS % CHUNKS;
    stage->ring->order[place] = CHUNKS - 1 - place;
    stage->ring->chunks[CHUNKS - 1 - place][stage->written % FL_CHUNK_RECORDS] = record;
    stage->ring->written = ++stage->written;
}

static inline void put_note(struct stage *stage, struct fl_record record, const char *note,
                            size_t len)
{
    record.depth = (uint16_t)len;
    put(stage, record);
    for (size_t at = 0; at < len; at += sizeof record) {
        memcpy(&record, note + at, fl_min(sizeof record, (int64_t)(len - at)));
        put(stage, record);
    }
}

static inline void put_span(struct stage *stage, uint32_t scope, uint64_t begin, uint16_t depth,
                            uint8_t flags)
{
    put(stage, (struct fl_record){ begin, ticks(stage), 0, scope, depth, FL_RECORD_SPAN, flags });
}

static inline void share_all(struct stage *stage, int first_connection)
{
    stage->page = share(stage, first_connection, FL_HANDOVER_PAGE, sizeof *stage->page);
    stage->ring = share(stage, call(stage), FL_HANDOVER_RING, RING_BYTES);
    put_note(stage, (struct fl_record){ .kind = FL_RECORD_THREAD, .scope = 41 }, "main", 4);
}

/* Closes the recording and opens it for reading. */
static inline const struct fl_run_info *finish(struct stage *stage)
{
    fl_intake_close(stage->intake);
    fl_background_abandon(stage->inquiries);
    fl_tree_close(&stage->tree);
    close(stage->tree.events);
    fl_secrets_free(&stage->session.secrets);
    assert_int_equal(fl_writer_close(stage->job.writer, 0, PATIENCE), 0);
    close(stage->job.folder.fd);
    struct fl_error error;
    assert_int_equal(fl_reader_open(PATH, NULL, &stage->reader, &error), 0);
    assert_int_equal(fl_reader_info(stage->reader)->damage_count, 0);
    return fl_reader_info(stage->reader);
}

static inline void close_stage(struct stage *stage)
{
    fl_reader_close(stage->reader);
    if (stage->page)
        munmap(stage->page, sizeof *stage->page);
    if (stage->ring)
        munmap(stage->ring, RING_BYTES);
}
#endif
