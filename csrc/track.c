#include "track.h"

#include "regions.h"
#include "util.h"

struct record track_span(const struct track *track, uint16_t flags) {
    flags |= track->flags;
    return (struct record){.kind = regions.open || track->sampled ? RECORD_SPAN : 0,
                           .gpu = track->gpu,
                           .flags = flags,
                           .id = flags & (SPAN_TIMED | SPAN_WINDOW) ? track->subject
                                                                    : track->launches,
                           .a = regions.marks};
}

void track_cut(struct track *track, uint16_t flags) {
    clock_tick(track->clock, track_span(track, flags));
    track->launches = 0;
    track->last_cut = clock_ticked_at(track->clock);
}

uint32_t track_record(struct track *track, uint32_t symbol, uint16_t flags, uint64_t size,
                      double odds) {
    struct record record = {.kind = RECORD_LAUNCH,
                            .gpu = track->gpu,
                            .flags = flags,
                            .id = symbol,
                            .a = regions.marks,
                            .b = size};
    memcpy(&record.c, &odds, sizeof odds);
    journal_write(record);
    return ++track->recorded;
}
