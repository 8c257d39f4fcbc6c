/* Numbers communicators by their members, and journals those once. Under the lock in call.c. */
#pragma once

#include "abi.h"

struct communicator {
    uint32_t members;  /* their number in the journal. MPI_COMM_WORLD's is 1 */
    uint16_t instance; /* among those with these members, which every member counts alike */
    int rank, size;    /* the rank is -1 in an intercommunicator, whose members are the others */
};

/* NULL if it cannot be described. */
const struct communicator *communicators_find(word handle);

/* `like` has the same members, and is the one that is asked for them. */
void communicators_created(word handle, word like);
void communicators_destroyed(word handle);
