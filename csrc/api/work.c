/* Units of work that the program counts itself, such as tokens. */
#include "work.h"

#include <math.h>

#include "base/util.h"
#include "core/session.h"
#include "follow/implicit.h"
#include "journal/journal.h"
#include "perfctr.h"
#include "sources/symbols.h"

enum { MOST_UNITS = 32, LONGEST_UNIT = 40 };
#define LARGEST_AMOUNT 1e30
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static struct units {
    struct {
        char name[LONGEST_UNIT + 1];
        uint32_t symbol;
    } known[MOST_UNITS];
    int count;
    bool said_name, said_amount, said_many;
} units;

/* It becomes a part of metric keys. */
static bool is_word(const char *name) {
    const size_t length = strspn(name, LETTERS "0123456789_");
    return strspn(name, LETTERS) && length <= LONGEST_UNIT && !name[length];
}

/* 0 if it is refused. */
static uint32_t symbol_of(const char *unit) {
    for (int at = 0; unit && at < units.count; at++)
        if (!strcmp(units.known[at].name, unit))
            return units.known[at].symbol;
    if (!unit || !is_word(unit)) {
        journal_note_once(&units.said_name, NOTE_BAD_UNIT, LONGEST_UNIT);
        return 0;
    }
    if (units.count == MOST_UNITS) {
        journal_note_once(&units.said_many, NOTE_TOO_MANY_UNITS, MOST_UNITS);
        return 0;
    }
    strcpy(units.known[units.count].name, unit);
    return units.known[units.count++].symbol = symbols_number(unit);
}

int perfctr_marker_work(const char *unit, double amount) {
    if (!atomic_load_explicit(&session_active, memory_order_relaxed) || !session_enter())
        return 0;
    const bool sound = isgreaterequal(amount, 0) && amount <= LARGEST_AMOUNT;
    const uint32_t symbol = sound ? symbol_of(unit) : 0;
    if (!sound)
        journal_note_once(&units.said_amount, NOTE_BAD_AMOUNT, 0);
    if (symbol) {
        implicit_begin_run();
        journal_write(&(struct work_record){.kind = RECORD_WORK, .unit = symbol, .amount = amount});
    }
    session_leave();
    return symbol ? 0 : -1;
}

void work_forget(void) {
    units = (struct units){0};
}
