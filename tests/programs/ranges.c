/* Every way to make an NVTX range, and some ways to get one wrong. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static void *end_range(void *id) {
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    nvtxRangePop();
    return NULL;
}

int main(void) {
    const nvtxDomainHandle_t domain = nvtxDomainCreateW(L"solver");
    nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");

    printf("%d ", nvtxRangePushA("outer"));
    printf("%d ", nvtxDomainRangePushEx(domain, &event));
    printf("%d ", nvtxRangePushW(L"w\u00efde \u20ac\U0001f680"));
    printf("%d ", nvtxRangePop());
    printf("%d ", nvtxRangePop());
    printf("%d\n", nvtxDomainRangePop(domain));

    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &event));
    nvtxRangeId_t id = nvtxRangeStartA("across threads");
    pthread_t thread;
    pthread_create(&thread, NULL, end_range, &id);
    pthread_join(thread, NULL);

    nvtxRangeEnd(12345);
    nvtxRangePushA(NULL);
    nvtxRangePop();
    for (int depth = 0; depth < 300; depth++)
        nvtxRangePushA("deep");
    for (int depth = 0; depth < 300; depth++)
        nvtxRangePop();
    return 0;
}
