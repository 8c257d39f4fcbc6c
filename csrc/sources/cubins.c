#include "cubins.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/plan.h"
#include "base/table.h"
#include "base/util.h"
#include "core/process.h"
#include "cuda/callbacks.h"
#include "journal/journal.h"

#define RETRY_PERIOD (100 * MILLISECOND)
/* In bytes. Compilers such as XLA and Triton load a small module for each kernel. A library can
 * load gigabytes that never run. */
enum { SMALL_MODULE = 1 << 20, MOST_UNASKED = 128 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table hashes;   /* of the modules that are saved */
static atomic_size_t unasked; /* the bytes of those that no launch had asked for */

/* Copies of those that could not be written, as when the program had used up its descriptors. */
static struct unsaved {
    struct unsaved *next;
    uint64_t hash;
    size_t size;
    char cubin[];
} *_Atomic backlog;
static int64_t retry_at;

static _Thread_local struct {
    struct kernel *kernel;
    const char *symbol; /* NULL for a graph */
} awaited;
static int awaiting; /* threads, under the session lock */

/* Writing past RLIMIT_FSIZE would raise a signal. */
static bool is_too_large(size_t size) {
    struct rlimit limit;
    return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size;
}

bool cubins_write_file(uint64_t hash, const char *suffix, const char *bytes, size_t size) {
    char path[PATH_MAX + 48], draft[PATH_MAX + 48];
    snprintf(path, sizeof path, "%s/%016" PRIx64 ".%s", plan.folder, hash, suffix);
    snprintf(draft, sizeof draft, "%s/XXXXXX", plan.folder);
    if (access(path, F_OK) == 0)
        return true;
    const int file = is_too_large(size) ? -1 : mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return false;
    const bool written = write(file, bytes, size) == (ssize_t)size && !rename(draft, path);
    if (!written)
        unlink(draft);
    close(file);
    return written;
}

/* False if it is worth trying again. */
static bool write_file(uint64_t hash, const char *cubin, size_t size) {
    return is_too_large(size) || cubins_write_file(hash, "cubin", cubin, size);
}

static void save(uint64_t hash, const char *cubin, size_t size) {
    struct unsaved *const copy = write_file(hash, cubin, size) ? NULL : malloc(sizeof *copy + size);
    if (!copy)
        return;
    *copy = (struct unsaved){backlog, hash, size};
    memcpy(copy->cubin, cubin, size);
    backlog = copy;
}

/* `last`: what cannot be written now is given up. */
static void write_backlog(bool last) {
    for (struct unsaved *first; (first = backlog); free(first)) {
        if (!write_file(first->hash, first->cubin, first->size) && !last)
            break;
        backlog = first->next;
    }
    retry_at = now_ns() + RETRY_PERIOD;
}

void cubins_save_backlog(void) {
    if (!backlog || pthread_mutex_trylock(&lock))
        return;
    if (now_ns() > retry_at)
        write_backlog(false);
    pthread_mutex_unlock(&lock);
}

static Elf64_Shdr section(const char *cubin, size_t size, const Elf64_Ehdr *header, size_t index) {
    Elf64_Shdr found = {0};
    if (header->e_shoff < size && (index + 1) * sizeof found <= size - header->e_shoff)
        memcpy(&found, cubin + header->e_shoff + index * sizeof found, sizeof found);
    const bool inside = found.sh_offset <= size && found.sh_size <= size - found.sh_offset;
    return inside ? found : (Elf64_Shdr){0};
}

/* The table of the sections' names, or an empty section. */
static Elf64_Shdr names_of(const char *cubin, size_t size, Elf64_Ehdr *header) {
    *header = (Elf64_Ehdr){0};
    if (size >= sizeof *header && !memcmp(cubin, ELFMAG, SELFMAG))
        memcpy(header, cubin, sizeof *header);
    const Elf64_Shdr names = section(cubin, size, header, header->e_shstrndx);
    const bool whole =
        header->e_shnum && names.sh_size && !cubin[names.sh_offset + names.sh_size - 1];
    return whole ? names : (Elf64_Shdr){0};
}

bool cubins_can_be_read(const char *cubin, size_t size) {
    Elf64_Ehdr header;
    return names_of(cubin, size, &header).sh_size;
}

/* A function's code is the section .text.SYMBOL. */
bool cubins_next_function(const char *cubin, size_t size, struct function *function) {
    Elf64_Ehdr header;
    const Elf64_Shdr names = names_of(cubin, size, &header);
    const size_t prefix = strlen(".text.");
    for (size_t index = function->section + 1; index < header.e_shnum; index++) {
        const Elf64_Shdr code = section(cubin, size, &header, index);
        if (code.sh_name >= names.sh_size)
            continue;
        const char *const name = cubin + names.sh_offset + code.sh_name;
        if (!strncmp(name, ".text.", prefix)) {
            *function = (struct function){name + prefix, index, code.sh_offset, code.sh_size};
            return true;
        }
    }
    return false;
}

/* Returns an empty one if there is none. */
static struct function code_of(const char *symbol, const char *cubin, size_t size) {
    for (struct function found = {0}; symbol && cubins_next_function(cubin, size, &found);)
        if (!strcmp(found.symbol, symbol))
            return found;
    return (struct function){0};
}

static bool has_any(const bool present[OPCODES], const char *list) {
    for (const char *opcode = NULL; (opcode = plan_next(list, opcode));)
        if (present[strtoul(opcode, NULL, 10) % OPCODES])
            return true;
    return false;
}

static void classify(struct kernel *kernel, const char *code, size_t size) {
    bool present[OPCODES] = {0};
    for (size_t at = 0; at + INSTRUCTION_SIZE <= size; at += INSTRUCTION_SIZE)
        present[cubins_opcode(code + at)] = true;
    kernel->has_tensor = has_any(present, "tensor_opcode");
    kernel->has_flops = has_any(present, "flop_opcode");
}

/* Each subscription numbers the modules anew. */
static uint64_t *hash_of(uint32_t module, size_t size) {
    const uint64_t key = mix(mix(callbacks_finalizations(), module), size);
    return table_get_unlimited(&hashes, key, sizeof(uint64_t));
}

void cubins_await(struct kernel *kernel, const char *symbol) {
    awaiting += !!kernel - !!awaited.kernel;
    if (kernel || !awaiting)
        callbacks_show_code(!kernel ? NO_CODE : symbol ? THIS_LAUNCH : ALL_CODE);
    awaited.kernel = kernel;
    awaited.symbol = symbol;
}

/* Returns its hash. */
static uint64_t save_once(uint32_t module, const char *cubin, size_t size) {
    pthread_mutex_lock(&lock);
    uint64_t *saved = hash_of(module, size);
    if (!saved)
        process_out_of_memory();
    else if (!*saved)
        save(*saved = hash_text(cubin, size), cubin, size);
    const uint64_t hash = saved ? *saved : 0;
    pthread_mutex_unlock(&lock);
    return hash;
}

void cubins_save_loaded(uint32_t module, const char *cubin, size_t size, bool captured) {
    if (!awaited.symbol && (size <= SMALL_MODULE || captured) &&
        atomic_fetch_add(&unasked, size) + size <= MOST_UNASKED)
        save_once(module, cubin, size);
}

void cubins_save_awaited(uint32_t module, const char *cubin, size_t size) {
    struct kernel *const kernel = awaited.kernel;
    if (!kernel)
        return;
    const uint64_t hash = save_once(module, cubin, size);
    const struct function code = code_of(awaited.symbol, cubin, size);
    if (code.size) {
        classify(kernel, cubin + code.offset, code.size);
        kernel->cubin = hash;
        journal_write(&(struct cubin_record){.kind = RECORD_CUBIN,
                                             .symbol = kernel->symbol,
                                             .offset = code.offset,
                                             .hash = hash,
                                             .size = code.size});
    }
    kernel->loaded_at = now_ns();
}

void cubins_captured(struct kernel *kernel) {
    if (!kernel->captured)
        journal_write(&(struct cubin_record){
            .kind = RECORD_CUBIN, .offset = kernel->symbol, .hash = kernel->cubin});
    kernel->captured = true;
}

void cubins_save_by_crc(uint32_t module, const char *cubin, size_t size) {
    pthread_mutex_lock(&lock);
    uint64_t *saved = hash_of(module, size);
    if (saved && !*saved && cupti.GetCubinCrc) {
        PC_PARAMS(GetCubinCrc, crc, .cubinSize = size, .cubin = cubin);
        if (cupti.GetCubinCrc(crc) == CUPTI_SUCCESS)
            save(*saved = crc->cubinCrc, cubin, size);
    }
    pthread_mutex_unlock(&lock);
}

void cubins_clear(void) {
    pthread_mutex_lock(&lock);
    write_backlog(true);
    table_clear(&hashes);
    unasked = 0;
    pthread_mutex_unlock(&lock);
}

void cubins_forget(void) {
    pthread_mutex_init(&lock, NULL);
    hashes = (struct table){0};
    awaiting = 0;
    backlog = NULL;
}
