/* What differs between MPIs. The library is built with no mpi.h, so that it serves them all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A handle, which is an int in some MPIs and a pointer in others. */
typedef intptr_t word;

enum { LARGEST_STATUS = 32, LONGEST_VERSION = 8192 };

extern struct abi {
    size_t handle_size;                /* 0 until an MPI has been recognised */
    size_t status_size, source_offset; /* the tag follows the source */
    word world, null_comm;
    int any_source, proc_null;
    void *ignored_status, *in_place;
} abi;

/* The MPI's own functions, which describe what a call did. */
extern struct queries {
    int (*Type_size_x)(word type, long long *size);
    int (*Comm_rank)(word comm, int *rank);
    int (*Comm_test_inter)(word comm, int *inter);
    int (*Comm_group)(word comm, word *group);
    int (*Comm_remote_group)(word comm, word *group);
    int (*Group_size)(word group, int *size);
    int (*Group_translate_ranks)(word from, int count, const int *ranks, word to, int *found);
    int (*Test_cancelled)(const void *status, int *cancelled);
    int (*Group_free)(word *group);
} mpi;

/* After MPI_Init. Leaves the first line of the MPI's own description in `version`. */
bool abi_recognise(char version[LONGEST_VERSION]);

/* The bits of an argument that are the handle. */
static inline word abi_handle(word argument) {
    return abi.handle_size == sizeof(int) ? (word)(uint32_t)argument : argument;
}

static inline word abi_handle_at(const void *handles, size_t index) {
    return abi.handle_size == sizeof(int) ? (word)((const uint32_t *)handles)[index]
                                          : ((const word *)handles)[index];
}
