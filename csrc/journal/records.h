/* The journal's records, which docs/formats.md explains. The build generates the Python reader's
 * types from this file, so it holds only enums and structs.
 *
 * Every record has 32 bytes and begins with its kind. Times are nanoseconds on CLOCK_MONOTONIC. A
 * segment is the stretch between two markers, numbered by the markers before it. */
#pragma once

#include <stdint.h>

enum record_kind {
    RECORD_TEXT = 1,
    RECORD_NAME,
    RECORD_START,
    RECORD_STOP,
    RECORD_ATTACH,
    RECORD_DETACH,
    RECORD_SPAN,
    RECORD_UNIT, /* only in format 1 */
    RECORD_COUNTERS,
    RECORD_VALUE,
    RECORD_NOTE,
    RECORD_VARIABLE,
    RECORD_LAUNCH,
    RECORD_SYMBOL,
    RECORD_DELAY,
    RECORD_CUBIN,
    RECORD_INSTRUCTION,
    RECORD_BURST,
    RECORD_TRACED,
    RECORD_WORK,
    RECORD_PART,
    RECORD_CALL,
    RECORD_LIMITS,
    RECORD_SLICE,
    RECORD_CUT,
    RECORD_DRIVER_CALL,
    RECORD_SHAPE,
    RECORD_KERNEL,
    RECORD_COPY,
    RECORD_OPERATOR,
    RECORD_PC,
    RECORD_NCCL,
    RECORD_ALLOCATOR,
    RECORD_FOLLOWED,
    RECORD_PAGING,
};

enum note_topic {
    NOTE_UNMATCHED_STOP = 1,
    NOTE_NO_NAME,
    NOTE_TOO_MANY_REGIONS,
    NOTE_HOOKS_FAILED,
    NOTE_CLOCK_FAILED,
    NOTE_COUNTERS_FAILED,
    NOTE_SECOND_CONTEXT,
    NOTE_AFTER_EXIT,
    NOTE_DURING_CAPTURE,
    NOTE_PAUSES_FAILED,
    NOTE_RESET,
    NOTE_WRITE_FILE,
    NOTE_UNMATCHED_POP,
    NOTE_TOO_DEEP,
    NOTE_TOO_MANY_LAUNCHES,
    NOTE_WAIT_IN_VAIN,
    NOTE_NOT_COMPILABLE,
    NOTE_GRAPH_SPLIT,
    NOTE_TORCH_PROFILER,
    NOTE_RESET_WHILE_OPEN,
    NOTE_HANDOVER,
    NOTE_OPEN_AT_FORK,
    NOTE_LONG_NAME,
    NOTE_UNKNOWN_CONTEXT,
    NOTE_SAMPLED,
    NOTE_MIXES_FAILED,
    NOTE_TRACE_FAILED,
    NOTE_GREEN_CONTEXT,
    NOTE_BAD_UNIT,
    NOTE_BAD_AMOUNT,
    NOTE_TOO_MANY_UNITS,
    NOTE_MPI, /* its code is whether the MPI was recognised, and its text the MPI's version */
    NOTE_NO_CALLBACKS,
    NOTE_LINES_FAILED,
    NOTE_SAMPLES_DROPPED,
    NOTE_PID_SPACE, /* its text says where the header's process ID is valid */
    NOTE_OUT_OF_MEMORY,
    NOTE_CALL_IGNORED,   /* its code is the region, whose values are therefore short */
    NOTE_RECOVERED,      /* its code is the topic of the failure that has passed */
    NOTE_CAUGHT_UP,      /* every span that had ended by its time is in the journal */
    NOTE_UNSEEN_WORK,    /* CUPTI is gone, so the open regions' launches are not seen */
    NOTE_CODE_UNSEEN,    /* the saved matrix instructions may not be all */
    NOTE_MANAGED_MEMORY, /* the program has allocated some */
    NOTE_PAGING_FAILED,
    NOTE_OTHER_STREAM, /* the open regions' work may run beside work from before their marker */
};

/* A failure's code is the vendor's, or one of these. */
enum failure_code {
    CUPTI_FINALIZED = 10000,
    TRACE_CAN_DEADLOCK,
    GRAPH_IDS_REPEAT,
    NO_UVM_TOOLS,
    UVM_REFUSED,
};

enum name_flag { NAME_WHOLE_RUN = 1, NAME_KERNEL = 2, NAME_FILTERED = 4 };

enum span_flag {
    SPAN_LAST = 1,        /* of its segment */
    SPAN_PAUSE = 4,       /* perfctr kept the GPU idle */
    SPAN_CAPTURE = 8,     /* a stream capture was under way */
    SPAN_LOST = 16,       /* it includes spans whose events could not be recorded or read */
    SPAN_WAITED = 32,     /* the host waited for the GPU in this segment */
    SPAN_TIMED = 64,      /* it is one launch, at full speed */
    SPAN_WINDOW = 128,    /* it is a counter window */
    SPAN_PATCHED = 256,   /* its kernels were patched, and so slowed */
    SPAN_TRACED = 512,    /* its kernels were traced */
    SPAN_SOLE = 1024,     /* its regions have had only one kernel so far */
    SPAN_STARVED = 2048,  /* the GPU had run out of work at its end */
    SPAN_SLICE = 4096,    /* it lies in a time slice, where everything is traced */
    SPAN_SHARED = 8192,   /* it is empty, as its marker shares the event before */
    SPAN_COPIES = 16384,  /* it has a copy that is large, or of unknown size */
    SPAN_ARRIVAL = 32768, /* another thread's launch was on its way to the queue as it began */
};

enum launch_flag {
    LAUNCH_COUNTED = 1, /* it ran in a window */
    LAUNCH_OPENS = 2,   /* and was the first in it */
    LAUNCH_KERNEL = 4,
    LAUNCH_GRAPH = 8,
    LAUNCH_PEER = 16, /* it may wait for a peer */
    LAUNCH_TIMED = 32,
    LAUNCH_LOADS = 64, /* it is its kernel's first, and so loads the code */
};

enum delay_cause {
    DELAY_WAITING = 1, /* perfctr made the host wait for earlier work */
    DELAY_COUNTING,    /* the host did perfctr's work */
    DELAY_GPU,         /* the GPU may have idled because of either */
};

enum call_flag {
    CALL_POLL = 1, /* a probe, or a test that completed nothing */
    CALL_FAILED = 2,
    CALL_UNDESCRIBED = 4, /* some of its parts are missing */
};

enum part_role {
    PART_SEND = 1,
    PART_RECEIVE,    /* a negative peer or tag is a wildcard */
    PART_COLLECTIVE, /* the peer is its root, and the bytes those of one block */
    PART_BLOCK,      /* one peer's bytes, where a collective's blocks differ */
    PART_SENT_BLOCK, /* the same for what an all-to-all sends */
    PART_COMPLETED,  /* a request has. The peer and tag are its status's, if there is one */
    PART_CANCELLED,  /* that was asked for. It failed if the completion then has `bytes` */
    PART_FREED,
    /* A run of a communicator's ranks in MPI_COMM_WORLD. `peer` is the first, `tag` the step,
     * `bytes` their number, and `request` this process's own rank among all of them. */
    PART_MEMBERS,
};

enum driver_role {
    DRIVER_KERNEL = 1,
    DRIVER_GRAPH,
    DRIVER_COPY,  /* or a fill */
    DRIVER_OTHER, /* work that the trace has no record of, such as a prefetch */
    DRIVER_WAIT,
    DRIVER_ALLOCATION,
};

enum driver_flag {
    DRIVER_UNTRACED = 1,   /* the trace was off, as for a window */
    DRIVER_LISTED = 2,     /* its work is to be listed by kernel */
    DRIVER_OWN_REGION = 4, /* it has markers of its own around it */
    DRIVER_OUTSIDE = 8,    /* it began outside a slice, so only the host's time in it matters */
};

enum copy_flag {
    COPY_FROM_HOST = 1,
    COPY_TO_HOST = 2,
    COPY_PAGEABLE = 4,
    COPY_TO_PEER = 8,
    COPY_FILL = 16,
};

struct journal_header {
    char magic[8];
    uint32_t format, pid;
    uint32_t error; /* the errno that ended the journal early */
    uint32_t unused[3];
};

/* NAME, ATTACH, DETACH, COUNTERS, NOTE, VARIABLE and SYMBOL. TEXT records with `length` bytes in
 * all follow it. */
struct heading_record {
    uint8_t kind, gpu;
    uint16_t flags;  /* a name's flags, or a note's topic */
    uint32_t number; /* of the region or symbol, or a note's code */
    int64_t segment; /* for a kernel's name: the number of the region that launched it */
    int64_t time;
    int64_t length;
};

struct text_record {
    uint8_t kind;
    char text[31];
};

/* START and STOP. */
struct marker_record {
    uint8_t kind, unused[3];
    uint32_t region;
    int64_t time;
    int64_t thread;
    int64_t unused_end;
};

/* The GPU's time from one event to the next. */
struct span_record {
    uint8_t kind, gpu;
    uint16_t flags;
    uint32_t launches; /* with SPAN_TIMED or SPAN_WINDOW: the number of its LAUNCH record instead */
    int64_t segment;
    int64_t duration;
    int64_t end;
};

/* A GPU's are numbered from 1. Other records name one by the low 32 bits of its number. */
struct launch_record {
    uint8_t kind, gpu;
    uint16_t flags;
    uint32_t symbol;
    int64_t segment;
    int64_t size; /* threads or bytes; on a GPU that is sampled, the hash of its cubin instead */
    double odds;  /* with which it was to get a window */
};

struct value_record {
    uint8_t kind, gpu;
    uint16_t counter; /* its place in the COUNTERS record */
    uint32_t launch;  /* that opened the window */
    int64_t unused;
    double value;
    int64_t unused_end;
};

struct delay_record {
    uint8_t kind, gpu;
    uint16_t cause;
    uint32_t unused;
    int64_t segment;
    int64_t duration;
    int64_t end;
};

/* Where a kernel's code lies in the file HASH.cubin. With the symbol 0, a graph has captured
 * the kernel whose symbol is in `offset`, and the hash is 0 unless it had been launched before. */
struct cubin_record {
    uint8_t kind, unused[3];
    uint32_t symbol;
    int64_t offset;
    int64_t hash;
    int64_t size;
};

/* How often one instruction ran in one launch. */
struct instruction_record {
    uint8_t kind, gpu;
    uint16_t by_thread; /* 0 if the count is of warps */
    uint32_t symbol;
    int64_t launch;
    int64_t offset;
    int64_t count;
};

/* A run of launches that were traced. */
struct burst_record {
    uint8_t kind, gpu;
    uint16_t unused_flags;
    uint32_t burst;
    int64_t unused[2];
    double odds;
};

struct traced_record {
    uint8_t kind, gpu;
    uint16_t burst;
    uint32_t symbol;
    int64_t segment;
    int64_t start;
    int64_t end;
};

/* Work that the program has counted itself. */
struct work_record {
    uint8_t kind, unused[3];
    uint32_t unit; /* a symbol */
    int64_t unused_middle[2];
    double amount;
};

/* A loop that only polls gets to its next test within these nanoseconds, even in Python. */
enum polling {
    POLLING_GAP = 5000,
};

/* A call of an MPI function. Its parts are those since the call before. */
struct call_record {
    uint8_t kind, flags, unused[2];
    uint32_t function; /* a symbol */
    int64_t repeats;   /* further polls that the record stands for */
    int64_t start;
    int64_t end;
};

struct part_record {
    uint8_t kind, role;
    uint16_t instance; /* of the communicator, among those with its members */
    uint32_t members;
    int32_t peer, tag;
    int64_t bytes;
    int64_t request; /* its handle, or 0 in a blocking call */
};

/* What one SM has room for. Shared memory is in bytes. */
struct limits_record {
    uint8_t kind, gpu;
    uint16_t major; /* of the compute capability */
    uint32_t sms, threads, blocks, registers, shared;
    uint32_t reserved; /* shared memory that each block takes beside its own */
    uint32_t unused;
};

/* From this time on, slices are drawn with odds of one in so many. */
struct slice_record {
    uint8_t kind, gpu;
    uint16_t unused_flags;
    uint32_t one_in;
    int64_t unused;
    int64_t time;
    int64_t unused_end;
};

/* The end of a span in a slice, or of the one before a slice. */
struct cut_record {
    uint8_t kind, gpu;
    uint16_t flags;  /* the span's */
    uint32_t region; /* the innermost that was open in it */
    int64_t segment;
    int64_t time;    /* at which the host recorded the event */
    int64_t reached; /* and the GPU reached it */
};

/* A wait or a copy that holds the host this many nanoseconds is recorded outside slices too. */
enum waiting {
    LONG_WAIT = 100000,
};

/* A call of the driver in a slice. It is written as the call returns. */
struct driver_call_record {
    uint8_t kind, gpu, role, flags;
    uint32_t symbol; /* of its kernel, or else of the function */
    uint32_t correlation;
    uint32_t region; /* the innermost of its thread */
    int64_t start;
    int64_t end;
};

/* How a kernel was launched. Shapes are numbered from 1. */
struct shape_record {
    uint8_t kind, unused;
    uint16_t registers; /* of each thread */
    uint32_t number;
    uint32_t grid_x;
    uint16_t grid_y, grid_z, block_x, block_y, block_z, unused_block;
    uint32_t shared;   /* bytes for each block */
    uint32_t carveout; /* and for all blocks on an SM */
};

/* KERNEL and COPY are the GPU's work for the driver call with that correlation ID. */
struct kernel_record {
    uint8_t kind, unused;
    uint16_t stream;
    uint32_t correlation;
    uint32_t symbol;
    uint32_t shape; /* 0 once there are too many */
    int64_t start;
    int64_t end;
};

struct copy_record {
    uint8_t kind, flags;
    uint16_t stream;
    uint32_t correlation;
    int64_t bytes;
    int64_t start;
    int64_t end;
};

enum phase {
    PHASE_FORWARD = 0, /* and whatever is in no other */
    PHASE_BACKWARD,
    PHASE_RECOMPUTATION, /* a module's forward pass, run again in the backward pass */
    PHASE_OPTIMIZER,
};

/* The PyTorch operator that made a driver call. It comes before that call's record. */
struct operator_record {
    uint8_t kind;
    uint8_t backward; /* its phase. Checkpoints store it under this name */
    uint16_t unused_flags;
    uint32_t correlation;
    uint32_t name, module; /* symbols, or 0 */
    int64_t unused[2];
};

/* How often the PC sampler found a warp at one instruction, for one reason. */
struct pc_record {
    uint8_t kind, gpu;
    uint16_t reason; /* a symbol, as the function is */
    uint32_t function;
    int64_t cubin; /* its CRC, which names the file */
    int64_t offset;
    int64_t samples;
};

enum nccl_flag {
    NCCL_CAPTURED = 1,     /* it only went into a graph */
    NCCL_COMMUNICATOR = 2, /* `bytes` is that one's number of ranks, and `peer` this one's rank */
    NCCL_UNTRACED = 4,     /* it came outside a slice */
};

/* A call of NCCL, from the payload of its NVTX range. What that lacks is -1, as is the ID
 * of a communicator that is described before it has one. */
struct nccl_record {
    uint8_t kind, flags, unused[2];
    uint32_t function;    /* a symbol */
    int64_t communicator; /* a hash, which is the same in all ranks */
    int64_t bytes;        /* of one rank's block */
    int64_t peer;         /* or the root */
};

enum allocator_flag {
    ALLOCATOR_RESERVED = 1,  /* it is of the reserved memory, and not of the allocated */
    ALLOCATOR_AT_MARKER = 2, /* it was read at the marker before it */
    ALLOCATOR_AT_END = 4,    /* or as the program ended */
};

/* In place of a GPU's ordinal: PyTorch has no memory on any. */
enum allocator_gpu {
    NO_GPU = 255,
};

/* The statistics of PyTorch's allocator, in bytes. */
struct allocator_record {
    uint8_t kind, gpu;
    uint16_t flags;
    uint32_t unused;
    int64_t level;
    int64_t peak;  /* since it was last reset */
    int64_t added; /* in all */
};

/* The launches that have come through callbacks since the last such record, by what they cost. */
struct followed_record {
    uint8_t kind, unused[3];
    uint32_t passed;   /* while CUPTI rested */
    uint32_t attached; /* while it did not, and the trace was off */
    uint32_t traced;
    uint32_t graphs; /* of graphs, while it did not rest */
    uint32_t rests;  /* how often CUPTI was let go */
    uint32_t unused_end[2];
};

enum paging_role { PAGING_FAULTS = 1, PAGING_TO_GPU, PAGING_TO_HOST };

/* The driver's counters of paging are read after sleeps of this many nanoseconds. */
enum paging_pace {
    PAGING_PERIOD = 500000,
};

/* Between two readings, it served that many page faults of a GPU, or migrated that many bytes. */
struct paging_record {
    uint8_t kind, gpu, role, unused[5];
    int64_t amount;
    int64_t start;
    int64_t end;
};
