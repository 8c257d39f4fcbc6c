#include "parts.h"

#include <stdatomic.h>

#include "api/recording.h"
#include "base/table.h"
#include "base/util.h"
#include "communicators.h"

static struct table persistent; /* the part that each such request stands for, by its handle */
static atomic_bool wildcards;   /* whether any request has had one */
static atomic_bool cancels;     /* likewise */

/* In every MPI, MPI_ANY_TAG is negative and real tags are not. */
static bool has_wildcard(const struct call *call) {
    return call->traits & RECEIVES && (call->from == abi.any_source || call->wanted_tag < 0);
}

bool parts_want_statuses(const struct call *call) {
    return call->awaited ? wildcards || cancels
                         : has_wildcard(call) && !call->request && !call->persistent;
}

static void take_status(struct part_record *part, const struct call *call, int index) {
    if (!call->statuses || call->statuses == abi.ignored_status)
        return;
    const char *const status = (const char *)call->statuses + index * abi.status_size;
    const int *const source = (const int *)(status + abi.source_offset);
    int cancelled = 0;
    if (cancels && part->role == PART_COMPLETED && !mpi.Test_cancelled(status, &cancelled))
        part->bytes = !cancelled;
    part->peer = source[0];
    part->tag = source[1];
}

/* A datatype may be null where its count is 0, and asking for its size would abort the program. */
static int64_t bytes_of(const struct call *call, const struct amount *amount, int index) {
    const int64_t count = !amount->counts        ? amount->count
                          : call->traits & LARGE ? ((const int64_t *)amount->counts)[index]
                                                 : ((const int *)amount->counts)[index];
    const word type = amount->types ? abi_handle_at(amount->types, index) : amount->type;
    long long size = 0;
    return count > 0 && !mpi.Type_size_x(type, &size) && size > 0 ? count * size : 0;
}

static void journal_blocks(const struct call *call, const struct amount *amount, int size,
                           struct part_record part) {
    for (part.peer = 0; amount->counts && part.peer < size; part.peer++)
        if ((part.bytes = bytes_of(call, amount, part.peer)))
            perfctr_recording_write(&part);
}

static void journal_collective(const struct call *call, const struct communicator *comm,
                               struct part_record part) {
    const bool is_root = call->traits & ROOT_DIFFERS && call->root == comm->rank;
    const struct amount *const own = is_root ? &call->at_root : &call->data;
    part.role = PART_BLOCK;
    journal_blocks(call, own, comm->size, part);
    part.role = PART_SENT_BLOCK;
    if (call->sent.counts || call->buffer == abi.in_place)
        journal_blocks(call, call->buffer == abi.in_place ? own : &call->sent, comm->size, part);
    part.role = PART_COLLECTIVE;
    part.peer = call->root;
    part.bytes = own->counts ? 0 : bytes_of(call, own, 0);
    perfctr_recording_write(&part);
}

/* A buffered send is complete once it has started, like a call that blocks. */
static bool keep(struct part_record part, word request, bool buffered) {
    struct part_record *const kept = table_get(&persistent, mix(0, request), sizeof part);
    part.request = buffered ? 0 : request;
    if (kept)
        *kept = part;
    return kept;
}

/* A persistent request's message is journalled each time that it is started. */
static bool journal_message(const struct call *call, struct part_record part) {
    if (!call->persistent) {
        if (part.peer != abi.proc_null)
            perfctr_recording_write(&part);
        return true;
    }
    return keep(part, abi_handle_at(call->persistent, 0), call->traits & BUFFERED);
}

static bool journal_transfers(const struct call *call) {
    const struct communicator *const comm = communicators_find(abi_handle(call->comm));
    if (!comm || (call->traits & COLLECTIVE && comm->rank < 0))
        return false;
    struct part_record part = {.kind = RECORD_PART,
                               .members = comm->members,
                               .instance = comm->instance,
                               .request = call->request ? abi_handle_at(call->request, 0) : 0};
    bool whole = true;
    if (call->traits & COLLECTIVE)
        journal_collective(call, comm, part);
    if (call->traits & RECEIVES) {
        part.role = PART_RECEIVE;
        part.peer = call->from;
        part.tag = call->wanted_tag;
        if (has_wildcard(call))
            take_status(&part, call, 0);
        if (has_wildcard(call) && (call->request || call->persistent))
            wildcards = true;
        whole &= journal_message(call, part);
    }
    if (call->traits & SENDS) {
        part.role = PART_SEND;
        part.peer = call->to;
        part.tag = call->tag;
        part.bytes = bytes_of(call, &call->data, 0);
        whole &= journal_message(call, part);
    }
    return whole;
}

/* Open MPI replaces a request whose last message is still being sent. */
static bool journal_starts(const struct call *call) {
    bool whole = true;
    for (int index = 0; index < call->count; index++) {
        const word old = abi_handle_at(call->before, index);
        const word request = abi_handle_at(call->started, index);
        const struct part_record *part = table_find(&persistent, mix(0, old));
        if (part && request != old) {
            keep(*part, request, !part->request);
            part = table_find(&persistent, mix(0, request));
        }
        whole &= part && part->kind;
        if (part && part->kind && part->peer != abi.proc_null)
            perfctr_recording_write(part);
    }
    return whole;
}

/* MPI_UNDEFINED, for requests that were all inactive, is negative. */
static void journal_completions(const struct call *call) {
    const int count = call->found ? *call->found : call->indices ? 1 : call->count;
    for (int at = 0; at < count; at++) {
        const int index = call->indices ? call->indices[at] : at;
        if (index < 0 || index >= call->count)
            continue;
        struct part_record part = {.kind = RECORD_PART,
                                   .role = PART_COMPLETED,
                                   .peer = -1,
                                   .request = abi_handle_at(call->before, index)};
        take_status(&part, call, at);
        perfctr_recording_write(&part);
    }
}

static void journal_dropped(word request, enum part_role role) {
    struct part_record *const kept = table_find(&persistent, mix(0, request));
    if (kept && role == PART_FREED)
        kept->kind = 0;
    perfctr_recording_write(
        &(struct part_record){.kind = RECORD_PART, .role = role, .request = request});
}

bool parts_journal(const struct call *call) {
    if (call->traits & (SENDS | RECEIVES | COLLECTIVE))
        return journal_transfers(call);
    cancels = cancels || call->cancelled;
    if (call->cancelled)
        journal_dropped(abi_handle_at(call->cancelled, 0), PART_CANCELLED);
    else if (call->created)
        communicators_created(abi_handle_at(call->created, 0),
                              abi_handle(call->comm) ?: abi_handle_at(call->created, 0));
    else if (!call->before)
        return !call->count;
    else if (call->started)
        return journal_starts(call);
    else if (call->awaited)
        journal_completions(call);
    else if (call->freed)
        journal_dropped(abi_handle_at(call->before, 0), PART_FREED);
    else
        communicators_destroyed(abi_handle_at(call->before, 0));
    return true;
}
