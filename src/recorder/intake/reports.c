#include "recorder/intake/reports.h"

#include "recorder/intake/allocators.h"

#include "recorder/intake/kernels.h"
#include "recorder/ranking.h"

bool fl_take_report(struct fl_guest *guest, unsigned topic, const struct fl_report *report)
{
    switch (topic) {
    case FL_TOPIC_ALLOCATOR:
        return fl_allocators_take(guest, report);

    case FL_TOPIC_KERNELS:
        return fl_kernels_take(guest, report);

    case FL_TOPIC_RANK:
        return fl_ranking_take_report(guest->lodging->session, guest->member, report->bytes,
                                      report->size);

    default:
        return false;
    }
}
