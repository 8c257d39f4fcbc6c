/* Divides one GPU's work into units, and times or counts each.
 *
 * A visit is the stretch from one marker to the next. One that keeps recurring with the same
 * number of launches is one unit. Any other is cut wherever a kernel repeats, so a loop inside it
 * gives units that are alike. A unit is either counted in one pass or left alone. */
#pragma once

#include "pause.h"
#include "peers.h"
#include "window.h"

struct work {
    uint64_t function; /* which kernel, graph or kind of copy */
    uint64_t geometry; /* its grid and block */
    uint16_t flags;    /* UNIT_KERNEL or UNIT_GRAPH, and UNIT_PEER */
    const char *name;  /* the kernel's symbol, or the driver call */
};

enum { MAX_DISTINCT = 64 };

struct units {
    struct clock *clock;
    CUstream pause_stream;
    struct window window;
    struct schedule schedule;
    struct peers peers;
    bool cold; /* the last unit was counted, so the GPU's queue ran empty */
    uint32_t serial;
    int64_t host_since; /* when the host last returned from a launch, or from us */
    struct visit {
        struct kind *kind; /* these three are its first unit's */
        struct choice choice;
        struct forecast forecast;
        uint64_t launches, signature, shape, last_shape;
        bool waited, cut;
    } visit;
    struct unit {
        struct kind *kind;
        struct choice choice;
        struct forecast forecast;
        uint32_t launches, distinct;
        uint16_t flags;
        uint64_t signature, shape; /* hashes of its launches, with and without their geometry */
        int64_t idle;              /* host time outside launch calls */
    } unit;
    uint64_t functions[MAX_DISTINCT];
};

void units_attach(struct units *units, int gpu, CUcontext context);
void units_detach(struct units *units, bool capturing);

/* Waits for the work so far. False if the GPU makes no progress for that long. */
bool units_finish_within(struct units *units, int64_t patience);

/* `may_share`: this marker may use the last one's tick, if it follows at once. */
void units_mark(struct units *units, bool capturing, bool may_share);
void units_pause(struct units *units, struct pause *pause);
void units_work(struct units *units, const struct work *work);

/* The host enters the driver, to submit work or with no `work` to wait, and leaves it. */
void units_host_enters(struct units *units, const struct work *work);
void units_host_leaves(struct units *units);

void units_capture_begins(struct units *units);
void units_capture_ended(struct units *units);
