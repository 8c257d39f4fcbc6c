/* One call of an MPI function, as the generated wrappers describe it. See functions.txt. */
#pragma once

#include "abi.h"

struct function {
    const char *symbol, *name;
    void *_Atomic real;
    uint32_t number; /* of its name in the journal */
};

enum trait {
    SENDS = 1,
    RECEIVES = 2,
    COLLECTIVE = 4,
    ROOTED = 8,
    ROOT_DIFFERS = 16, /* the root has `at_root` in place of `data` */
    LARGE = 32,        /* its counts have 64 bits */
    INITIALIZES = 64,
    PROBES = 128,
    BUFFERED = 256,
};

/* A count, or one for each member of the communicator. Likewise a datatype. */
struct amount {
    int64_t count;
    const void *counts;
    word type;
    const void *types;
};

/* Arguments that a function lacks are 0. */
struct call {
    enum trait traits;
    word comm;
    int to, tag, from, wanted_tag, root;
    struct amount data, at_root, sent;
    const void *buffer;               /* that is sent. If it is MPI_IN_PLACE, `sent` is `data` */
    const void *request, *persistent; /* that the call makes */
    int count;                        /* of the requests that it is given: */
    const void *started, *awaited, *cancelled, *freed;
    const int *flag, *found, *indices; /* which of them have completed */
    void *statuses;
    const void *created, *destroyed; /* communicators. With `comm`, the new one is a copy of that */

    /* The rest is not from the arguments. */
    struct function *function; /* NULL unless the call is being traced */
    int64_t began;
    void *before; /* the handles that the call may overwrite */
    word room[8]; /* for those and for statuses, if they are few */
    void *allocated;
};
