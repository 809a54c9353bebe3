#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "recorder/output_lines.h"
#include "recorder/output_log.h"
#include "recording/reader.h"

#define KEY_LINE "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQCmadeUpMadeUp0"

/* A real log, writing a real recording. */
static struct {
    char directory[64];
    struct fl_folder folder;
    struct fl_console_feed consoles[2];
    struct fl_secrets secrets;
    struct fl_writer *writer;
    struct fl_output_log *log;
    int64_t time;
    struct fl_buffer stored; /* each line read back, and a newline */
    int64_t dropped;
    uint64_t lost_events;
} rig;

static void start(int64_t max_size)
{
    memset(&rig, 0, sizeof rig);
    strcpy(rig.directory, "/tmp/floodline-test-XXXXXX");
    assert_non_null(mkdtemp(rig.directory));
    struct fl_error error;
    assert_int_equal(fl_folder_create(rig.directory, FL_GIB, &rig.folder, &error), 0);
    rig.writer = fl_writer_open(&(struct fl_writer_options){
        .folder = rig.folder.fd, .stream = rig.folder.stream, .max_size = FL_GIB });
    rig.consoles[0] = (struct fl_console_feed){ "stdout", false, fl_output_ring_create() };
    rig.consoles[1] = (struct fl_console_feed){ "stderr", true, fl_output_ring_create() };
    fl_secrets_learn_variable(&rig.secrets, "A_TOKEN=zebra crossing");
    uint32_t job = fl_writer_track(rig.writer, "job", 0, FL_ATTRS(FL_TEXT("command", "test")));
    rig.log = fl_output_log_open(max_size, rig.writer, job, &rig.secrets, 0);
    assert_non_null(rig.log);
    for (size_t i = 0; i < 2; i++)
        assert_true(fl_output_log_add(rig.log, &rig.consoles[i]));
}

static void print_bytes(size_t console, const char *bytes, size_t len)
{
    struct fl_output_ring *ring = rig.consoles[console].ring;
    memcpy(fl_output_ring_reserve(ring), bytes, len);
    fl_output_ring_publish(ring, len, rig.time += FL_MICROSECOND);
}

static void print(const char *text)
{
    print_bytes(0, text, strlen(text));
}

static void drain(void)
{
    while (fl_output_log_drain(rig.log))
        ;
}

static void collect(void *context, const struct fl_line *line)
{
    assert_true(strlen(line->text) <= FL_LINE_MAX);
    fl_buffer_printf(context, "%s\n", line->text);
}

/* Closes the writer, and returns what a reader finds. */
static const char *read_back(void)
{
    assert_int_equal(fl_writer_close(rig.writer, rig.time, 60 * FL_SECOND), 0);
    struct fl_reader *reader;
    struct fl_error error;
    assert_int_equal(fl_reader_open(rig.directory, NULL, &reader, &error), 0);
    struct fl_visitor visitor = { .line = collect, .context = &rig.stored };
    assert_int_equal(fl_reader_scan(reader, &visitor), 0);
    const struct fl_run_info *info = fl_reader_info(reader);
    for (size_t i = 0; i < info->track_count; i++)
        rig.dropped += fl_or(fl_attrs_number(info->tracks[i]->attrs, "dropped_bytes"), 0);
    rig.lost_events = info->lost_events;
    fl_reader_close(reader);
    return fl_buffer_text(&rig.stored);
}

static const char *finish(void)
{
    fl_output_log_close(rig.log);
    return read_back();
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int clean_up(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2; i++)
        fl_output_ring_free(rig.consoles[i].ring);
    fl_secrets_free(&rig.secrets);
    fl_buffer_free(&rig.stored);
    close(rig.folder.fd);
    return nftw(rig.directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void lines_are_the_same_however_they_are_chunked(void **state)
{
    static const char raw[] = "one\r\n\n10%\r20%\r\033[K30%\r\n"
                              "\033[1;31mre\0d\033(B\033[0m\033]0;title\a\033]8;;x\033\\\ttab\n"
                              "zebra\033[1m crossing \xc3\xa9\bok\n\033]stray\nlast\r";
    for (size_t step = 1; step < sizeof raw; step *= 3) {
        if (step > 1)
            clean_up(state);
        start(FL_GIB);
        for (size_t at = 0; at < sizeof raw - 1; at += step) {
            print_bytes(0, raw + at, fl_min(step, sizeof raw - 1 - at));
            drain();
            fl_output_log_snapshot(rig.log);
        }
        assert_string_equal(finish(), "one\n\n30%\nred\ttab\n*** ok\n\nlast\n");
        assert_int_equal(rig.dropped + rig.lost_events, 0);
    }
}

static void consoles_are_merged_by_time(void **state)
{
    (void)state;
    start(FL_GIB);
    print("a\n");
    print_bytes(1, "b\n", 2);
    print("c\n");
    print_bytes(1, "d\n", 2);
    assert_string_equal(finish(), "a\nb\nc\nd\n");
}

static void private_keys_are_masked(void **state)
{
    (void)state;
    start(FL_GIB);
    print("-----BEGIN RSA "
          "PRIVATE KEY-----\n" KEY_LINE "\n[rank0]: " KEY_LINE "\n[rank0]: Ab==\n"
          "-----END RSA PRIVATE KEY-----\nword\n"
          "-----BEGIN "
          "PRIVATE KEY-----\n" KEY_LINE "\nTraceback (most recent call last):\nword\n");
    assert_string_equal(finish(),
                        "-----BEGIN RSA "
                        "PRIVATE KEY-----\n***\n[rank0]: ***\n[rank0]: ***\n"
                        "-----END RSA PRIVATE KEY-----\nword\n"
                        "-----BEGIN "
                        "PRIVATE KEY-----\n***\nTraceback (most recent call last):\nword\n");
}

static void long_lines_are_split_between_secrets(void **state)
{
    (void)state;
    static const char *const parts[] = {
        "zebra crossing", " password: QQQQQQ ", " db://u:QQQ@h ", " --token 'QQ QQ' ", ".", "....."
    };
    start(FL_GIB);
    srandom(5);
    size_t dots = 0;
    for (int i = 0; i < 60000; i++) {
        const char *part = parts[(size_t)random() % FL_COUNT(parts)];
        dots += strspn(part, ".");
        print(part);
        drain();
    }
    print(" secret=");
    for (int i = 0; i < 3000; i++)
        print("QQQQQQQQQQ");
    print(" end\n");
    const char *stored = finish();
    const char *leak = strpbrk(stored, "Qzg");
    if (leak)
        fail_msg("stored: %.80s", leak - fl_min(40, leak - stored));
    assert_non_null(strstr(stored, "secret=*** end\n"));
    for (; *stored; stored++)
        dots -= *stored == '.';
    assert_int_equal(dots, 0);
}

static void a_flood_keeps_both_ends_and_counts_the_rest(void **state)
{
    (void)state;
    enum {
        LINES = 200000,
        LINE_LEN = 32
    };
    start(FL_MIB);
    for (int i = 0; i < LINES; i++) {
        char line[64];
        snprintf(line, sizeof line, "line %06d password=QQQQQQQQQQ\n", i);
        print(line);
        if (i == LINES / 2)
            print_bytes(1, "warning\n", 8);
        if (i % 1000 == 0)
            drain();
    }
    const char *stored = finish();
    assert_null(strchr(stored, 'Q'));
    assert_non_null(strstr(stored, "warning\n"));
    assert_non_null(strstr(stored, "MiB of output not recorded]\nline "));
    assert_non_null(strstr(stored, "line 003000 "));
    assert_non_null(strstr(stored, "line 199500 "));
    assert_non_null(strstr(stored, "line 199999 "));
    int64_t kept = 0;
    for (const char *at = stored; *at; at = strchr(at, '\n') + 1)
        kept += !strncmp(at, "line ", 5);
    assert_true(kept < LINES / 4 && rig.lost_events > 0);
    assert_int_equal(kept * LINE_LEN + rig.dropped, LINES * LINE_LEN);
}

static void a_key_whose_first_line_was_lost_is_masked(void **state)
{
    (void)state;
    start(FL_GIB);
    print("-----BEGIN "
          "PRIVATE KEY-----\n");
    for (int i = 0; i < 40000; i++)
        print(KEY_LINE "\n");
    const char *stored = finish();
    assert_true(rig.dropped > 0);
    assert_null(strstr(stored, "MadeUp"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(lines_are_the_same_however_they_are_chunked, clean_up),
        cmocka_unit_test_teardown(consoles_are_merged_by_time, clean_up),
        cmocka_unit_test_teardown(private_keys_are_masked, clean_up),
        cmocka_unit_test_teardown(long_lines_are_split_between_secrets, clean_up),
        cmocka_unit_test_teardown(a_flood_keeps_both_ends_and_counts_the_rest, clean_up),
        cmocka_unit_test_teardown(a_key_whose_first_line_was_lost_is_masked, clean_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
