/* Lets one reader take a growing run piece by piece, each piece once, at a cost that does not grow
 * with the run. */
#ifndef FL_FOLLOWING_H
#define FL_FOLLOWING_H
#include "recording/reader.h"

struct fl_writer;

/* Promises that every row, mark, line and sample up to `time` has been committed. Any that comes
 * later is dated just after it. From now on a segment lasts about five minutes at most. */
void fl_writer_settle(struct fl_writer *writer, uint32_t host, int64_t time);
/* For the writer. A follower reads every track of a segment, so many short processes end it early.
 */
bool fl_follower_wants_opening(const struct fl_writer *writer);
/* The latest such time of a stream, or all of one that has stopped; or FL_UNKNOWN. */
int64_t fl_reader_settled(const struct fl_reader *reader, const struct fl_stream_info *stream);

struct fl_followed {
    const char *path, *run_id;
    const char *stream; /* if not NULL, the only one to read */
};

/* Opens the run as it is now. It leaves out the files in which `before`, an earlier reader of it or
 * NULL, had nothing after `since`; and lines that are still being printed. */
int fl_reader_follow(const struct fl_followed *run, const struct fl_reader *before, int64_t since,
                     struct fl_reader **reader, struct fl_error *error);
/* For that: the number of the last such file of a stream, or 0. */
uint32_t fl_reader_spent_files(const struct fl_reader *reader, const char *stream, int64_t since);
#endif
