/* The parsers of requests and queries, and who is answered. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "views/http/access.h"
#include "views/http/address.h"
#include "views/http/query.h"

#define GET "GET / HTTP/1.1\r\nHost: localhost\r\n"

enum {
    ROUNDS = 20000
};

/* On the heap and of the exact size, so that ASan sees a read past the end. */
static char *copy_of(const char *bytes, size_t len)
{
    return memcpy(malloc(len ? len : 1), bytes, len);
}

static int status_of(const char *text)
{
    struct fl_http_request request;
    char *bytes = copy_of(text, strlen(text));
    int status = (int)fl_http_parse(bytes, strlen(text), 0, &request).status;
    free(bytes);
    return status ? status : request.head_length ? FL_HTTP_OK : 0;
}

static void a_request_is_taken_apart(void **state)
{
    (void)state;
    char bytes[] = "POST /a%20b?x=1?y HTTP/1.1\r\nhOST:\t h:1 \r\nConnection: TE, Close\r\n"
                   "Content-Length: 2\r\n\r\n{}GET";
    struct fl_http_request request;
    assert_int_equal(fl_http_parse(bytes, sizeof bytes - 1, 0, &request).status, 0);
    assert_int_equal(request.method, FL_HTTP_POST);
    assert_string_equal(request.path, "/a%20b");
    assert_string_equal(request.query, "x=1?y");
    assert_string_equal(request.host, "h:1");
    assert_false(request.keep_alive);
    assert_string_equal(bytes + request.head_length + request.body_length, "GET");
}

static void what_could_be_read_two_ways_is_refused(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        { GET "\r\n", 200 },
        { GET, 0 },
        { GET "\n", 400 },
        { GET "A: b\rc\r\n\r\n", 400 },
        { GET "A: b\r\n c\r\n\r\n", 400 },
        { GET "A : b\r\n\r\n", 400 },
        { GET "Host: other\r\n\r\n", 400 },
        { GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", 400 },
        { GET "Content-Length: +1\r\n\r\n", 400 },
        { GET "Content-Length: 18446744073709551617\r\n\r\n", 413 },
        { GET "Transfer-Encoding: chunked\r\n\r\n", 411 },
        { "GET / HTTP/1.1\r\n\r\n", 400 },
        { "GET  / HTTP/1.1\r\nHost: h\r\n\r\n", 400 },
        { "GET http://h/ HTTP/1.1\r\nHost: h\r\n\r\n", 400 },
        { "PRI * HTTP/2.0\r\n\r\n", 505 },
        { "\r\n\r\n", 400 },
        { "\x16\x03\x01", 400 },
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        if (status_of(cases[i].text) != cases[i].status)
            fail_msg("%s gave %d", cases[i].text, status_of(cases[i].text));
}

static void a_query_is_decoded_and_completed(void **state)
{
    (void)state;
    char text[] = "from=1.5e1&&q=a+b%26c&token=x+y&ids=&limit=3";
    struct fl_http_query query;
    struct fl_error error;
    assert_int_equal(fl_http_parse_query(text, &query, &error), 0);
    struct fl_query whole = { 0, FL_SECOND, FL_UNKNOWN, .points = 7 };
    struct fl_query asked = fl_http_complete_query(query.asked, whole);
    assert_true(asked.from == 15 * FL_SECOND && asked.to > asked.from && asked.at == FL_UNKNOWN);
    assert_true(asked.points == 7 && asked.limit == 3 && !asked.ids);
    assert_string_equal(asked.text, "a b&c");
    assert_string_equal(query.token, "x+y");
}

static size_t mutate(char *text, size_t len, size_t room, unsigned *seed)
{
    static const char telling[] = "\r\n\0 \t:%&=?/.-+e09[];,\x80";
    for (int edits = rand_r(seed) % 4; edits >= 0 && len; edits--) {
        size_t at = (size_t)rand_r(seed) % len;
        int kind = rand_r(seed) % 3;
        if (kind == 0) {
            memmove(text + at, text + at + 1, --len - at);
            continue;
        }
        if (kind == 1 && len < room)
            memmove(text + at + 1, text + at, len++ - at);
        text[at] = telling[(size_t)rand_r(seed) % (sizeof telling - 1)];
    }
    return len;
}

/* Whether the request is answered. */
static bool examine(const struct fl_http_request *request)
{
    static const struct fl_access access = { .token = "sesame" };
    struct fl_http_query query;
    struct fl_error error;
    char *text = strdup(request->query);
    if (!fl_http_parse_query(text, &query, &error)) {
        struct fl_query whole = { 0, FL_SECOND, FL_UNKNOWN, .points = 1 };
        struct fl_query asked = fl_http_complete_query(query.asked, whole);
        assert_true(asked.from < asked.to);
        assert_in_range(asked.points, 1, FL_MAX_STRETCHES);
    }
    bool answered = !fl_check_access(&access, request, query.token).status;
    free(text);
    return answered;
}

static void damaged_requests_parse_alike_however_they_arrive(void **state)
{
    (void)state;
    static const char *const seeds[] = {
        "GET /api/series?from=1.5&to=2e1&points=10&q=%41&token=sesame HTTP/1.1\r\n"
        "Host: [::1]:80\r\nOrigin: http://[::1]:80\r\n\r\n",
        "POST /api/reset HTTP/1.1\r\nHost: localhost:1\r\nAuthorization: bearer sesame\r\n"
        "Content-Length: 1\r\n\r\nx",
        GET "Authorization: Bearer sesame\r\nSec-Fetch-Site: none\r\n\r\n",
    };
    unsigned seed = 1, answered = 0;
    for (int round = 0; round < ROUNDS; round++) {
        char text[256];
        size_t len = (size_t)snprintf(text, sizeof text, "%s", seeds[round % FL_COUNT(seeds)]);
        len = mutate(text, len, sizeof text, &seed);
        char *whole = copy_of(text, len), *parted = copy_of(text, len);
        struct fl_http_request at_once, piecewise = { 0 };
        struct fl_http_refusal refusal = fl_http_parse(whole, len, 0, &at_once), other = { 0 };
        for (size_t seen = 0, upto; seen < len && !other.status && !piecewise.head_length;
             seen = upto) {
            upto = seen + 1 + (size_t)rand_r(&seed) % (len - seen);
            other = fl_http_parse(parted, upto, seen, &piecewise);
        }
        assert_int_equal(refusal.status, other.status);
        assert_int_equal(at_once.head_length, piecewise.head_length);
        if (!refusal.status && at_once.head_length && examine(&at_once)) {
            assert_non_null(memmem(text, len, "sesame", strlen("sesame")));
            answered++;
        }
        free(whole);
        free(parted);
    }
    assert_in_range(answered, ROUNDS / 100, ROUNDS / 2);
}

static void only_numbers_and_localhost_are_loopback(void **state)
{
    (void)state;
    assert_int_equal(fl_host_kind("127.9.9.9"), FL_HOST_LOOPBACK);
    assert_int_equal(fl_host_kind("::1"), FL_HOST_LOOPBACK);
    assert_int_equal(fl_host_kind("LOCALHOST"), FL_HOST_LOOPBACK);
    assert_int_equal(fl_host_kind("127.0.0.1.example.invalid"), FL_HOST_NAME);
    assert_int_equal(fl_host_kind("localhost.example.invalid"), FL_HOST_NAME);
    assert_int_equal(fl_host_kind("::"), FL_HOST_EVERY);
    assert_int_equal(fl_host_kind("192.0.2.1"), FL_HOST_NUMBER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_taken_apart),
        cmocka_unit_test(what_could_be_read_two_ways_is_refused),
        cmocka_unit_test(a_query_is_decoded_and_completed),
        cmocka_unit_test(damaged_requests_parse_alike_however_they_arrive),
        cmocka_unit_test(only_numbers_and_localhost_are_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
