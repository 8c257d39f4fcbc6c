#include "nccl.h"

#include <string.h>

#include "base/table.h"
#include "base/util.h"
#include "core/session.h"
#include "follow/gpus.h"
#include "journal/journal.h"
#include "sources/symbols.h"

enum field { COMMUNICATOR, BYTES, PEER, RANKS, RANK, PARENT, FIELDS };

/* Fields are found by their names, as their places have changed between releases. */
static const struct {
    const char *name;
    enum field field;
} names[] = {
    {"NCCL communicator ID", COMMUNICATOR},
    {"Message size [bytes]", BYTES},
    {"Root", PEER},
    {"Peer rank", PEER},
    {"No. of ranks", RANKS},
    {"No. of devices", RANKS},
    {"Rank", RANK},
    {"Parent NCCL communicator ID", PARENT},
};

/* A size of 0 means that the payload lacks that field. */
struct layout {
    size_t offsets[FIELDS], sizes[FIELDS];
};
static struct table layouts; /* by the schema's ID, under the session lock */

static size_t size_of(uint64_t type) {
    const bool wide =
        type == NVTX_PAYLOAD_ENTRY_TYPE_UINT64 || type == NVTX_PAYLOAD_ENTRY_TYPE_SIZE;
    return wide ? sizeof(int64_t) : type == NVTX_PAYLOAD_ENTRY_TYPE_INT ? sizeof(int) : 0;
}

void nccl_learn_schema(const nvtxPayloadSchemaAttr_t *schema) {
    if (!session_enter())
        return;
    struct layout *const layout = table_get(&layouts, mix(schema->schemaId, 0), sizeof *layout);
    for (size_t i = 0; layout && i < schema->numEntries; i++) {
        const nvtxPayloadSchemaEntry_t *const entry = &schema->entries[i];
        for (size_t known = 0; entry->name && known < sizeof names / sizeof *names; known++) {
            if (!strcmp(entry->name, names[known].name)) {
                layout->offsets[names[known].field] = entry->offset;
                layout->sizes[names[known].field] = size_of(entry->type);
            }
        }
    }
    session_leave();
}

static int64_t value(const struct layout *layout, const nvtxPayloadData_t *data, enum field field) {
    const size_t offset = layout->offsets[field], size = layout->sizes[field];
    int64_t wide = -1;
    int narrow = -1;
    if (size && offset <= data->size && size <= data->size - offset)
        memcpy(size == sizeof wide ? (void *)&wide : &narrow, (const char *)data->payload + offset,
               size);
    return size == sizeof wide ? wide : narrow;
}

/* The ranks in the payload of a split are its parent's. */
static void journal_payload(const char *function, const nvtxPayloadData_t *data, uint8_t flags) {
    const struct layout *const layout = table_find(&layouts, mix(data->schemaId, 0));
    if (!layout || !data->payload || layout->sizes[PARENT])
        return;
    const bool describes = layout->sizes[RANKS];
    if (describes || (function && layout->sizes[BYTES]))
        journal_write(&(struct nccl_record){.kind = RECORD_NCCL,
                                            .flags = describes ? NCCL_COMMUNICATOR : flags,
                                            .function = describes ? 0 : symbols_number(function),
                                            .communicator = value(layout, data, COMMUNICATOR),
                                            .bytes = value(layout, data, describes ? RANKS : BYTES),
                                            .peer = value(layout, data, describes ? RANK : PEER)});
}

void nccl_record(const char *function, const nvtxPayloadData_t *payloads, size_t count) {
    if (!session_enter())
        return;
    const bool traced = gpus_trace_everything();
    const uint8_t flags = gpus_capturing() ? NCCL_CAPTURED : traced ? 0 : NCCL_UNTRACED;
    for (size_t i = 0; payloads && i < count; i++)
        journal_payload(function, &payloads[i], flags);
    session_leave();
}
