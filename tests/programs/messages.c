/* Every kind of MPI call, on three ranks. Each region prints the calls and bytes that it made. */
#include <mpi.h>
#include <perfctr.h>
#include <stdio.h>
#include <stdlib.h>

enum { RANKS = 3, ROOM = 4096 };
static int rank, left, right, calls;
static long sent;
static double out[ROOM], in[ROOM];

#define CALL(bytes, call) (calls++, sent += (bytes), call)

static void blocking(void) {
    MPI_Status status;
    MPI_Datatype strided;
    MPI_Type_vector(10, 2, 5, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    CALL(160, MPI_Send(out, 1, strided, right, 1, MPI_COMM_WORLD));
    CALL(0, MPI_Recv(in, ROOM, MPI_DOUBLE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CALL(0, MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD));
    CALL(8 * (rank + 1), MPI_Sendrecv(out, rank + 1, MPI_DOUBLE, left, 2, in, ROOM, MPI_DOUBLE,
                                      right, MPI_ANY_TAG, MPI_COMM_WORLD, &status));
    if (status.MPI_SOURCE != right || status.MPI_TAG != 2)
        abort();
    MPI_Type_free(&strided);
    CALL(0, MPI_Barrier(MPI_COMM_WORLD));
}

static void nonblocking(void) {
    MPI_Request requests[4], never;
    MPI_Message message;
    int index, count, indices[4], flag = 0;
    CALL(0, MPI_Irecv(in, 10, MPI_DOUBLE, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, requests));
    CALL(0, MPI_Irecv(in + 10, 10, MPI_DOUBLE, right, 4, MPI_COMM_WORLD, requests + 1));
    CALL(80, MPI_Isend(out, 10, MPI_DOUBLE, right, 3, MPI_COMM_WORLD, requests + 2));
    CALL(24, MPI_Issend(out, 3, MPI_DOUBLE, left, 4, MPI_COMM_WORLD, requests + 3));
    CALL(0, MPI_Waitany(4, requests, &index, MPI_STATUS_IGNORE));
    CALL(0, MPI_Waitsome(4, requests, &count, indices, MPI_STATUSES_IGNORE));
    while (!flag)
        CALL(0, MPI_Testall(4, requests, &flag, MPI_STATUSES_IGNORE));
    CALL(0, MPI_Irecv(in, 1, MPI_INT, left, 99, MPI_COMM_WORLD, &never));
    CALL(0, MPI_Cancel(&never));
    CALL(0, MPI_Wait(&never, MPI_STATUS_IGNORE));
    CALL(4, MPI_Send(out, 1, MPI_INT, right, 5, MPI_COMM_WORLD));
    CALL(0, MPI_Mprobe(MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
    CALL(0, MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
}

static void persistent(void) {
    MPI_Request requests[2];
    CALL(0, MPI_Recv_init(in, 100, MPI_DOUBLE, left, 6, MPI_COMM_WORLD, requests));
    CALL(0, MPI_Send_init(out, 100, MPI_DOUBLE, right, 6, MPI_COMM_WORLD, requests + 1));
    for (int round = 0; round < 5; round++) {
        CALL(800, MPI_Startall(2, requests));
        CALL(0, MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    }
    CALL(0, MPI_Request_free(requests));
    CALL(0, MPI_Request_free(requests + 1));
}

/* Arguments that MPI ignores are null. */
static void collectives(void) {
    const MPI_Comm all = MPI_COMM_WORLD;
    const MPI_Datatype none = MPI_DATATYPE_NULL, d = MPI_DOUBLE, types[] = {d, d, d};
    const int counts[] = {1, 2, 3}, places[] = {0, 8, 16}, offsets[] = {0, 64, 128};
    const int own = counts[rank], same[] = {own, own, own}, root = rank == 1;
    CALL(56 * root, MPI_Bcast(out, 7, d, 1, all));
    CALL(40, MPI_Reduce(out, in, 5, d, MPI_SUM, 1, all));
    CALL(8 * ROOM, MPI_Allreduce(MPI_IN_PLACE, out, ROOM, d, MPI_MAX, all));
    CALL(16, MPI_Scan(out, in, 2, d, MPI_SUM, all));
    CALL(32,
         MPI_Gather(root ? MPI_IN_PLACE : out, 4, root ? none : d, in, 4, root ? d : none, 1, all));
    CALL(8 * own,
         MPI_Gatherv(out, own, d, in, root ? counts : NULL, places, root ? d : none, 1, all));
    CALL(48 * root, MPI_Scatter(out, 2, root ? d : none, in, 2, d, 1, all));
    CALL(48 * root,
         MPI_Scatterv(out, root ? counts : NULL, places, root ? d : none, in, own, d, 1, all));
    CALL(24, MPI_Allgather(MPI_IN_PLACE, 0, none, in, 3, d, all));
    CALL(8 * own, MPI_Allgatherv(out, own, d, in, counts, places, d, all));
    CALL(2400, MPI_Alltoall(out, 100, d, in, 100, d, all));
    CALL(48, MPI_Alltoallv(out, counts, places, d, in, same, places, d, all));
    CALL(48, MPI_Alltoallw(out, counts, offsets, types, in, same, offsets, types, all));
    CALL(48, MPI_Reduce_scatter(out, in, counts, d, MPI_SUM, all));
    CALL(48, MPI_Reduce_scatter_block(out, in, 2, d, MPI_SUM, all));
    MPI_Request requests[2];
    CALL(64, MPI_Iallreduce(out, in, 8, d, MPI_SUM, all, requests));
    CALL(48, MPI_Ialltoallv(out, counts, places, d, in + 8, same, places, d, all, requests + 1));
    CALL(0, MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
}

/* In `reversed`, the next rank is the one before in MPI_COMM_WORLD. */
static void communicators(void) {
    MPI_Comm reversed, part, between;
    CALL(0, MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed));
    CALL(1000, MPI_Sendrecv_replace(out, 125, MPI_DOUBLE, (RANKS - rank) % RANKS, 7, MPI_ANY_SOURCE,
                                    7, reversed, MPI_STATUS_IGNORE));
    CALL(0, MPI_Comm_free(&reversed));
    CALL(0, MPI_Comm_split(MPI_COMM_WORLD, !rank, 0, &part));
    for (int round = 0; round <= !!rank; round++)
        CALL(8, MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, part));
    CALL(0, MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, !rank, 8, &between));
    if (rank == 0)
        CALL(20, MPI_Send(out, 5, MPI_INT, 1, 9, between));
    if (rank == 2)
        CALL(0, MPI_Recv(in, 5, MPI_INT, 0, 9, between, MPI_STATUS_IGNORE));
}

static void one_sided(void) {
    MPI_Win window;
    void *base;
    CALL(0, MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window));
    CALL(0, MPI_Win_fence(0, window));
    CALL(0, MPI_Put(out, 1, MPI_DOUBLE, right, 0, 1, MPI_DOUBLE, window));
    CALL(0, MPI_Win_fence(0, window));
    CALL(0, MPI_Win_free(&window));
}

static void run(const char *name, void (*function)(void)) {
    calls = sent = 0;
    perfctr_marker_start(name);
    if (function)
        function();
    perfctr_marker_stop(name);
    double sum = 0;
    for (int at = 0; at < ROOM; at++)
        sum += in[at] + out[at];
    printf("%d %s %d %ld %g\n", rank, name, calls, sent, sum);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    left = (rank + RANKS - 1) % RANKS, right = (rank + 1) % RANKS;
    for (int at = 0; at < ROOM; at++)
        out[at] = at * (rank + 1);
    run("blocking", blocking);
    run("nonblocking", nonblocking);
    run("persistent", persistent);
    run("collectives", collectives);
    run("communicators", communicators);
    run("one_sided", one_sided);
    run("quiet", NULL);
    return MPI_Finalize();
}
