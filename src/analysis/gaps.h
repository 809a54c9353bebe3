/* GPU memory outside the allocator, by rank: what the driver counts less what the allocator has
 * reserved. docs/gaps.md states the rules. */
#ifndef FL_GAPS_H
#define FL_GAPS_H
#include "analysis/gap_series.h"
#include "analysis/phase_at.h"

enum fl_gap_class {
    FL_GAP_SPIKE,
    FL_GAP_DRIFT,
    FL_GAP_FRAGMENTATION,
    FL_GAP_CLASSES
};
enum {
    FL_GAP_EVIDENCE = 8,
    FL_MOST_GAPS = 1024,
    FL_MOST_COLLECTIVES = 1024,
};

/* One process on one GPU. */
struct fl_gap_subject {
    const struct fl_gpu_holder *holder;
    const struct fl_track *tracker; /* whose samples have both figures; NULL if they are apart */
    int64_t total;                  /* of the GPU, or FL_UNKNOWN */
    int64_t lag;                    /* by which a reading may come after what it shows */
    struct fl_gap_peak *peaks;      /* in order of time; the analysis's memory */
    size_t peak_count;
    bool outstanding; /* they are no routine */
};

/* A sample that is part of a spike. */
struct fl_gap_peak {
    const struct fl_gap_subject *subject;
    int64_t time, gap;
    double robust_z;
    int64_t markers, first_marker, last_marker; /* of collectives nearby */
    bool in_collective, attributed;
    int64_t ranks; /* that have a spike at about this time */
};

struct fl_gap {
    const struct fl_gap_subject *subject;
    enum fl_gap_class class;
    bool critical;
    bool routine;    /* healthy jobs have it too, so it gets no finding */
    bool collective; /* it lies in a collective's interval */
    double confidence;
    int64_t bytes, bytes_per_s, duration; /* of what it takes; the others may be FL_UNKNOWN */
    int64_t episodes;
    struct fl_attr evidence[FL_GAP_EVIDENCE];
    size_t evidence_count;
    struct fl_phase_query at; /* the sample that is cited */
};

/* Spikes of one rank that are put down to collectives. Each figure is the highest among them. */
struct fl_collective {
    const struct fl_gap_peak *first, *last;
    int64_t from, to;
    double confidence, synchrony, robust_z;
    int64_t markers, ranks, world_size, gap;
    bool unmarked, alone; /* some of them */
    struct fl_phase phase;
};

struct fl_gaps {
    struct fl_gap *items; /* the critical first, then by confidence */
    size_t count;
    struct fl_collective *collectives; /* by rank and time */
    size_t collective_count, unlisted_collectives;
    struct fl_gap_subject *subjects;
    size_t subject_count;
    size_t most_peaks; /* of a subject */
};

/* Reads every subject and classifies it. All is in the analysis's memory. 0 or -ENOMEM. */
int fl_read_gaps(struct fl_analysis *analysis, struct fl_gaps *gaps);
/* Also takes what the cited events say of their origin. The findings must be unsorted. */
int fl_find_gap_markers(struct fl_analysis *analysis, struct fl_gaps *gaps);
/* With those markers. It also finds every phase. Each returns 0 or -ENOMEM. */
int fl_attribute_to_collectives(struct fl_analysis *analysis, struct fl_gaps *gaps);

/* The share of reserved memory that no tensor has. */
struct fl_idleness {
    double shares, highest, split_shares, bytes;
    int64_t samples, highest_time;
};
bool fl_may_be_fragmented(const struct fl_gpu_holder *holder);
void fl_take_idleness(struct fl_idleness *idleness, int64_t time, int64_t reserved,
                      int64_t allocated, int64_t inactive);

/* These add what they find to `gaps`. The first cuts the spikes out of the series. 0 or -ENOMEM. */
int fl_seek_gap_spikes(struct fl_analysis *analysis, struct fl_gaps *gaps,
                       struct fl_gap_subject *subject, struct fl_gap_series *series);
void fl_seek_gap_drift(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                       const struct fl_gap_series *series);
void fl_seek_gap_fragmentation(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                               const struct fl_gap_series *series,
                               const struct fl_idleness *idleness);
struct fl_gap *fl_add_gap(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                          enum fl_gap_class class, int64_t time, struct fl_attrs evidence);

/* Appends "memory outside the allocator grew ..." or the like. */
void fl_describe_gap(struct fl_buffer *out, const struct fl_gap *gap);
/* Sentences, ending with NULL. */
const char *const *fl_gap_remedies(const struct fl_gap *gap);
extern const char *const fl_gap_class_names[FL_GAP_CLASSES];

/* `gap_analysis` and `collective_attribution`. */
void fl_gaps_json(struct fl_json *json, const struct fl_analysis *analysis);
#endif
