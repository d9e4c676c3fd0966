/* The least that a CUPTI tracer costs: it enables the hook's activity records, and throws them away. */
#include <cupti.h>
#include <stdlib.h>

static void supply(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(*size = 1 << 20);
    *most_records = 0;
}

static void discard(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled) { free(buffer); }

int InitializeInjection(void) {
    if (cuptiActivityRegisterCallbacks(supply, discard) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE))
        abort();
    return 1;
}
