/* Ranges that begin or end with a call of NVTX's payload extension. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

int main(void) {
    const nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    const nvtxPayloadData_t data = {NVTX_TYPE_PAYLOAD_SCHEMA_RAW, 1, "x"};
    const nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                         .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                         .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message.ascii = "init"};
    nvtxDomainRangePushEx(domain, &event);
    nvtxRangePushPayload(domain, &data, 1);
    nvtxDomainRangePop(domain);
    nvtxRangePopPayload(domain, &data, 1);
    nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, &event), &data, 1);
    nvtxDomainRangeEnd(domain, nvtxRangeStartPayload(domain, &data, 1));
}
