/* Records go straight into a shared mapping, so they survive however the process ends. */
#include "journal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "plan.h"

enum { FORMAT = 2, BLOCK = 1 << 18, PER_BLOCK = BLOCK / sizeof(struct record) };

struct header {
    char magic[8];
    uint32_t format, pid, error, unused[3];
};
_Static_assert(sizeof(struct header) == 32 && sizeof(struct record) == 32, "the file format");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct journal {
    char path[PATH_MAX + 32];
    struct header *header; /* the first block, which stays mapped so that it can take an error */
    struct record *block;
    size_t blocks, used;
    bool failed;
} journal;

/* No descriptor stays open: the program may close or reuse any. Space is reserved first, because
 * a store to a mapping on a full disk raises SIGBUS. Returns an errno value. */
static int map_block(void **block) {
    const off_t offset = (off_t)journal.blocks * BLOCK;
    struct rlimit limit;
    const bool fits = getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur >= (rlim_t)offset + BLOCK;
    if (!journal.blocks)
        snprintf(journal.path, sizeof journal.path, "%s/XXXXXX.journal", plan.folder);
    const int file = journal.blocks ? open(journal.path, O_RDWR | O_CLOEXEC)
                                    : mkostemps(journal.path, strlen(".journal"), O_CLOEXEC);
    if (file < 0)
        return errno;
    int error = EFBIG;
    while (fits && (error = posix_fallocate(file, offset, BLOCK)) == EINTR)
        continue;
    if (!error) {
        *block = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
        error = *block == MAP_FAILED ? errno : 0;
    }
    close(file);
    return error;
}

static void unmap_block(void) {
    if (journal.blocks > 1)
        munmap(journal.block, BLOCK);
}

static bool next_block(void) {
    void *block = NULL;
    const int error = map_block(&block);
    if (error) {
        if (journal.header)
            journal.header->error = error;
        else
            fprintf(stderr,
                    "perfctr: cannot write a journal in %s: %s. Set TMPDIR to a folder "
                    "with room.\n",
                    plan.folder, strerror(error));
        journal.failed = true;
        return false;
    }
    unmap_block();
    journal.block = block;
    journal.used = 0;
    if (!journal.blocks++) {
        journal.header = block;
        *journal.header = (struct header){.format = FORMAT, .pid = getpid()};
        memcpy(journal.header->magic, "PERFCTRJ", sizeof journal.header->magic);
        journal.used = 1;
    }
    return true;
}

/* The kind is stored last, so a record cut short reads as the end of the journal. */
static void append(const struct record *record) {
    if (journal.failed || ((!journal.block || journal.used == PER_BLOCK) && !next_block()))
        return;
    struct record *slot = &journal.block[journal.used++];
    memcpy((char *)slot + 1, (const char *)record + 1, sizeof *record - 1);
    __atomic_store_n(&slot->kind, record->kind, __ATOMIC_RELEASE);
}

void journal_write(struct record record) {
    pthread_mutex_lock(&lock);
    append(&record);
    pthread_mutex_unlock(&lock);
}

void journal_write_text(struct record record, const char *text) {
    const size_t length = strlen(text), room = sizeof record - 1;
    record.c = length;
    pthread_mutex_lock(&lock);
    append(&record);
    for (size_t done = 0; done < length; done += room) {
        struct record part = {.kind = RECORD_TEXT};
        memcpy((char *)&part + 1, text + done, length - done < room ? length - done : room);
        append(&part);
    }
    pthread_mutex_unlock(&lock);
}

void journal_note(enum note note, int gpu, int code, const char *text) {
    journal_write_text((struct record){.kind = RECORD_NOTE, .gpu = gpu, .flags = note, .id = code},
                       text);
}

void journal_note_once(bool *said, enum note note, int code) {
    if (!*said)
        journal_note(note, 0, code, "");
    *said = true;
}

void journal_close(void) {
    pthread_mutex_lock(&lock);
    unmap_block();
    if (journal.header)
        munmap(journal.header, BLOCK);
    journal = (struct journal){0};
    pthread_mutex_unlock(&lock);
}

void journal_forget(void) {
    pthread_mutex_init(&lock, NULL);
    journal = (struct journal){0};
}
