/* The least that a CUPTI tracer costs. With -DRECORDS it enables the hook's activity records, and throws them away.
 * With -DCALLBACKS it is called for each launch, as a tracer must be to see the arguments. */
#include <cupti.h>
#include <stdlib.h>

#ifdef RECORDS
static void supply(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(*size = 1 << 20);
    *most_records = 0;
}

static void discard(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled) { free(buffer); }
#endif

#ifdef CALLBACKS
static void ignore(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

static void subscribe(void) {
    CUpti_CallbackId launches[] = {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
                                   CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch};
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, ignore, NULL)) abort();
    for (size_t i = 0; i < sizeof launches / sizeof *launches; i++)
        if (cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, launches[i])) abort();
}
#endif

int InitializeInjection(void) {
#ifdef CALLBACKS
    subscribe();
#endif
#ifdef RECORDS
    if (cuptiActivityRegisterCallbacks(supply, discard) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE))
        abort();
#endif
    return 1;
}
