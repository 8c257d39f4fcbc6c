#include "peers.h"

#include "plan.h"
#include "util.h"

#define PATIENCE SECOND
#define GLANCE MILLISECOND
enum { MAX_STRIKES = 7 };

/* A library's name counts only where a word begins: there is "nccl" in "asyncclear". */
bool peers_awaited_by(const char *symbol) {
    for (const char *name = plan.peer_library; name; name = plan_next("peer_library", name))
        for (const char *at = symbol; (at = strstr(at, name)); at++)
            if (at == symbol || at[-1] < 'a' || at[-1] > 'z')
                return true;
    for (const char *word = plan.peer_kernel; word; word = plan_next("peer_kernel", word))
        if (strstr(symbol, word))
            return true;
    return false;
}

bool peers_finished(struct peers *p, struct clock *clock, int gpu) {
    const bool patient = now_ns() >= p->retry_at;
    const int64_t patience = patient ? PATIENCE : p->queued ? GLANCE : 0;
    if (p->queued)
        p->ticks = clock_ticks(clock);
    p->queued = false;
    if (clock_reaches(clock, p->ticks, patience))
        return true;
    if (patient) {
        journal_note(NOTE_PEER_WAIT, gpu, PATIENCE / MILLISECOND, "");
        p->strikes += p->strikes < MAX_STRIKES;
        p->retry_at = now_ns() + (PATIENCE << p->strikes);
    }
    return false;
}
