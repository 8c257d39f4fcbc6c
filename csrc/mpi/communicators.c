#include "communicators.h"

#include <stdlib.h>

#include "api/recording.h"
#include "base/table.h"
#include "base/util.h"

struct members {
    uint32_t number;
    uint16_t created;
};

static struct table by_handle, by_members;

/* Their ranks in MPI_COMM_WORLD, which the caller frees. */
static int *world_ranks(word handle, bool inter, int *size) {
    word group = 0, world = 0;
    if ((inter ? mpi.Comm_remote_group : mpi.Comm_group)(handle, &group))
        return NULL;
    int *const ranks = mpi.Group_size(group, size) ? NULL : malloc(2 * sizeof *ranks * *size);
    if (ranks && !mpi.Comm_group(abi.world, &world)) {
        for (int rank = 0; rank < *size; rank++)
            ranks[*size + rank] = rank;
        mpi.Group_translate_ranks(group, *size, ranks + *size, world, ranks);
        mpi.Group_free(&world);
    }
    mpi.Group_free(&group);
    return ranks;
}

static void journal_members(const struct communicator *comm, const int *ranks) {
    struct part_record run = {.kind = RECORD_PART, .role = PART_MEMBERS, .members = comm->members};
    for (int at = 0; at < comm->size; at += run.bytes) {
        run.peer = ranks[at];
        run.tag = at + 1 < comm->size ? ranks[at + 1] - ranks[at] : 0;
        for (run.bytes = 1; at + run.bytes < comm->size; run.bytes++)
            if (ranks[at + run.bytes] != run.peer + run.bytes * run.tag)
                break;
        run.request = comm->rank;
        perfctr_recording_write(&run);
    }
}

static struct members *describe(word handle, struct communicator *comm) {
    int inter = 0;
    *comm = (struct communicator){.rank = -1};
    if (mpi.Comm_test_inter(handle, &inter) || (!inter && mpi.Comm_rank(handle, &comm->rank)))
        return NULL;
    int *const ranks = world_ranks(handle, inter, &comm->size);
    if (!ranks)
        return NULL;
    const uint64_t key = mix(hash_text((const char *)ranks, comm->size * sizeof *ranks), inter);
    struct members *const members = table_get(&by_members, key, sizeof *members);
    if (members && !members->number) {
        comm->members = members->number = by_members.count;
        journal_members(comm, ranks);
    }
    comm->members = members ? members->number : 0;
    free(ranks);
    return members;
}

const struct communicator *communicators_find(word handle) {
    struct communicator *const comm = table_get(&by_handle, mix(0, handle), sizeof *comm);
    return comm && (comm->members || describe(handle, comm)) ? comm : NULL;
}

void communicators_created(word handle, word like) {
    if (handle == abi.null_comm)
        return;
    struct communicator *const comm = table_get(&by_handle, mix(0, handle), sizeof *comm);
    struct members *const members = comm ? describe(like, comm) : NULL;
    if (members)
        comm->instance = ++members->created;
}

void communicators_destroyed(word handle) {
    struct communicator *const comm = table_find(&by_handle, mix(0, handle));
    if (comm)
        comm->members = 0;
}
