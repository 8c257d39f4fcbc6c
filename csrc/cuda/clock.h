/* GPU time. Each tick is a context-wide event, and the time from one tick to the next is a span.
 * A background thread journals the spans as the GPU gets there. */
#pragma once

#include "journal/journal.h"
#include "vendor.h"

struct clock;

/* All of these run under the session lock. */
struct clock *clock_open(int gpu, CUcontext context);

/* Ends a span. `span` is its record without the times; a kind of 0 leaves it out of the journal. */
void clock_tick(struct clock *clock, struct span_record span);

/* Of one launch. Another thread writes it. */
struct timing {
    _Atomic int64_t duration; /* 0 until it has run */
    _Atomic uint64_t size;
};

/* The span that ends next is one launch's, whose kernel cannot have begun before that host time.
 * It will be stored in `longest`, unless that is longer. */
void clock_time_launch(struct clock *clock, int64_t not_before, uint64_t size,
                       struct timing *longest);

/* The next tick gets a CUT record too. */
void clock_journal_cut(struct clock *clock, uint32_t region);

/* Journals `span` as empty instead, if the last tick was too recent for any launch since. */
bool clock_share_tick(struct clock *clock, struct span_record span);

/* Whether the driver refused the latest event that was to be recorded or read. */
bool clock_failing(const struct clock *clock);

/* NULL if the last tick has none. */
CUevent clock_last_event(struct clock *clock);

/* Makes all work that is yet to be queued wait for the last tick. */
CUresult clock_hold_work(struct clock *clock);

/* The host time of the last tick, and how many there have been. */
int64_t clock_ticked_at(const struct clock *clock);
size_t clock_ticks(const struct clock *clock);

/* Waits for the GPU to reach that many ticks. False once it has reached none for `timeout`, or if
 * the clock is failing. */
bool clock_reaches(struct clock *clock, size_t ticks, int64_t timeout);

/* Waits for the last tick, but gives up, returning false, if the GPU stops making progress. */
bool clock_settle(struct clock *clock);

void clock_close(struct clock *clock);
void clocks_forget(void);
