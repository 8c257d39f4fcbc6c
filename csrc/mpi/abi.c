#include "abi.h"

#include <dlfcn.h>
#include <string.h>

#include "linking.h"

struct abi abi;
struct queries mpi;

static const struct abi MPICH = {.handle_size = sizeof(int),
                                 .status_size = 20,
                                 .source_offset = 8,
                                 .world = 0x44000000,
                                 .null_comm = 0x04000000,
                                 .any_source = -2,
                                 .proc_null = -1,
                                 .ignored_status = (void *)1,
                                 .in_place = (void *)-1};
/* The standard ABI of MPI 5. */
static const struct abi STANDARD = {.handle_size = sizeof(word),
                                    .status_size = 32,
                                    .world = 0x101,
                                    .null_comm = 0x100,
                                    .any_source = -1,
                                    .proc_null = -3,
                                    .in_place = (void *)1};
static const struct abi OPEN_MPI = {.handle_size = sizeof(word),
                                    .status_size = 24,
                                    .any_source = -1,
                                    .proc_null = -2,
                                    .in_place = (void *)1};

/* A program has its own copy of a library's variable, and the library then uses that. */
static word variable(const char *name) {
    void *const first = dlsym(RTLD_DEFAULT, name);
    return (word)(first ? first : linking_find(name));
}

static bool has_standard_abi(void) {
    int (*const get_version)(int *, int *) = linking_find("PMPI_Abi_get_version");
    int major = 0, minor = 0;
    return get_version && !get_version(&major, &minor) && major == 1;
}

#define FIND(name) (mpi.name = linking_find("PMPI_" #name))

bool abi_recognise(char version[LONGEST_VERSION]) {
    int (*const get_version)(char *, int *) = linking_find("PMPI_Get_library_version");
    if (!get_version || get_version(version, &(int){0}))
        *version = 0;
    const bool mpich =
        strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel(R) MPI");
    version[strcspn(version, ",\n")] = 0;
    if (!(FIND(Type_size_x) && FIND(Comm_rank) && FIND(Comm_test_inter) && FIND(Comm_group) &&
          FIND(Comm_remote_group) && FIND(Group_size) && FIND(Group_translate_ranks) &&
          FIND(Group_free) && FIND(Test_cancelled)))
        return false;
    if (has_standard_abi()) {
        abi = STANDARD;
    } else if (mpich) {
        abi = MPICH;
    } else if (variable("ompi_mpi_comm_world")) {
        abi = OPEN_MPI;
        abi.world = variable("ompi_mpi_comm_world");
        abi.null_comm = variable("ompi_mpi_comm_null");
    }
    return abi.handle_size;
}
