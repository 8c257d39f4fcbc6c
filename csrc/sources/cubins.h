/* Saves the machine code of the kernels that run, for the analysis to read their opcodes. */
#pragma once

#include <stddef.h>

#include "kernels.h"

/* Since Volta, an instruction has 16 bytes, and the low 9 bits say which operation it is. */
enum { INSTRUCTION_SIZE = 16, OPCODES = 512 };

static inline unsigned cubins_opcode(const char *instruction) {
    return ((uint8_t)instruction[0] | (uint8_t)instruction[1] << 8) % OPCODES;
}

/* A kernel, or a function that kernels call, and where its code lies in a cubin. */
struct function {
    const char *symbol;
    size_t section, offset, size;
};

bool cubins_can_be_read(const char *cubin, size_t size);

/* Moves on to the next, or from a zeroed one to the first. False after the last. */
bool cubins_next_function(const char *cubin, size_t size, struct function *function);

/* HASH.SUFFIX appears in the run's folder whole or not at all. Returns whether it is there. */
bool cubins_write_file(uint64_t hash, const char *suffix, const char *bytes, size_t size);

/* Has the cubins saved that this thread's launch uses. `symbol` is the kernel's, or NULL for a
 * graph. With no `kernel`, none are saved. */
void cubins_await(struct kernel *kernel, const char *symbol);

/* CUPTI shows a module from inside a launch that uses it. This runs outside the session lock, as
 * the driver may be holding its own. */
void cubins_save_awaited(uint32_t module, const char *cubin, size_t size);

/* A graph's launch shows only the cubin of its first kernel. So the modules that its other kernels
 * may be from are saved as they are loaded. `captured`: this thread is capturing a graph. */
void cubins_save_loaded(uint32_t module, const char *cubin, size_t size, bool captured);

/* Saves one for PC samples, which know a cubin by its CRC. */
void cubins_save_by_crc(uint32_t module, const char *cubin, size_t size);

/* Tries again to write those that could not be written. */
void cubins_save_backlog(void);

/* A graph has captured it. */
void cubins_captured(struct kernel *kernel);

void cubins_clear(void);
void cubins_forget(void);
