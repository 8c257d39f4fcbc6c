/* Pushes NVTX ranges with payloads as NCCL 2.30 does, for ctypes. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

enum { MESSAGE = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, COMMUNICATOR };

static nvtxDomainHandle_t domain;

static void describe(uint64_t id, const nvtxPayloadSchemaEntry_t *entries) {
    nvtxPayloadSchemaRegister(
        domain, &(nvtxPayloadSchemaAttr_t){.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID,
                                           .entries = entries,
                                           .numEntries = 3,
                                           .schemaId = id});
}

static nvtxEventAttributes_t event(const char *name) {
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = nvtxDomainRegisterStringA(domain, name)};
}

#define ENTRY(kind, text, at) {.type = NVTX_PAYLOAD_ENTRY_TYPE_##kind, .name = text, .offset = at}

void init(int hash, int ranks, int rank) {
    if (!domain) {
        domain = nvtxDomainCreateA("NCCL");
        describe(MESSAGE, (nvtxPayloadSchemaEntry_t[]){ENTRY(UINT64, "NCCL communicator ID", 0),
                                                       ENTRY(SIZE, "Message size [bytes]", 8),
                                                       ENTRY(INT, "Root", 16)});
        describe(COMMUNICATOR, (nvtxPayloadSchemaEntry_t[]){
                                   ENTRY(UINT64, "NCCL communicator ID", 0),
                                   ENTRY(INT, "No. of ranks", 8), ENTRY(INT, "Rank", 12)});
    }
    const nvtxEventAttributes_t range = event("ncclCommInitRank");
    nvtxDomainRangePushEx(domain, &range);
    nvtxRangePopPayload(domain,
                        &(nvtxPayloadData_t){COMMUNICATOR, 16, (int[]){hash, 0, ranks, rank}}, 1);
}

void call(const char *name, int hash, int bytes, int root) {
    const nvtxPayloadData_t data = {MESSAGE, 24, (int64_t[]){hash, bytes, root}};
    nvtxEventAttributes_t range = event(name);
    range.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    range.reserved0 = 1;
    range.payload.ullValue = (uintptr_t)&data;
    nvtxDomainRangePushEx(domain, &range);
    nvtxDomainRangePop(domain);
}
