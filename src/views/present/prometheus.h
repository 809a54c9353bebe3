/* A run's metrics for Prometheus. docs/prometheus.md lists them. */
#ifndef FL_PROMETHEUS_H
#define FL_PROMETHEUS_H
#include "analysis/analysis.h"

#define FL_PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Gauges come from the end of `reader`. The status, findings, peaks and totals of scopes come from
 * `analysis`, which may be of an earlier reading of the same run. 0 or -ENOMEM. */
int fl_prometheus_text(struct fl_buffer *out, struct fl_reader *reader,
                       const struct fl_analysis *analysis);
#endif
