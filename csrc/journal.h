/* The process's append-only record file. docs/formats.md gives the meaning of every field. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum record_kind {
    RECORD_TEXT = 1,
    RECORD_NAME,
    RECORD_START,
    RECORD_STOP,
    RECORD_ATTACH,
    RECORD_DETACH,
    RECORD_SPAN,
    RECORD_COUNTERS = 9,
    RECORD_VALUE,
    RECORD_NOTE,
    RECORD_VARIABLE,
    RECORD_LAUNCH,
    RECORD_SYMBOL,
    RECORD_HELD,
    RECORD_CUBIN,
    RECORD_INSTRUCTION,
    RECORD_BURST,
    RECORD_TRACED,
};

enum note {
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
};

enum span_flag {
    SPAN_LAST = 1,
    SPAN_PAUSE = 4,
    SPAN_CAPTURE = 8,
    SPAN_LOST = 16,
    SPAN_WAITED = 32,
    SPAN_TIMED = 64,
    SPAN_WINDOW = 128,
    SPAN_PATCHED = 256,
    SPAN_TRACED = 512,
    SPAN_SOLE = 1024,
    SPAN_STARVED = 2048
};
enum launch_flag {
    LAUNCH_COUNTED = 1,
    LAUNCH_OPENS = 2,
    LAUNCH_KERNEL = 4,
    LAUNCH_GRAPH = 8,
    LAUNCH_PEER = 16,
    LAUNCH_TIMED = 32
};
/* The host waited for earlier work; it did ours; the GPU may have idled because of either. */
enum held { HELD_WAITING = 1, HELD_COUNTING, HELD_GPU };
enum name_flag { NAME_WHOLE_RUN = 1, NAME_KERNEL = 2, NAME_FILTERED = 4 };

struct record {
    uint8_t kind, gpu;
    uint16_t flags;
    uint32_t id;
    uint64_t a, b, c;
};

/* All of these are thread-safe. The file is created by the first write. */
void journal_write(struct record record);
void journal_write_text(struct record record, const char *text);
void journal_note(enum note note, int gpu, int code, const char *text);
void journal_note_once(bool *said, enum note note, int code);
void journal_close(void);

/* In the child of a fork: lets go of the parent's file. */
void journal_forget(void);
