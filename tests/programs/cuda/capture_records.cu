// Prints real activity records, for the tests that run without a GPU. Each line has a record's
// kind, what CUPTI's own structs read from it, and its bytes.
#include <cupti.h>

#include "common.h"

__global__ void store(int *place) { *place = 1; }

static void show(const char *kind, const void *record, size_t size, uint64_t detail, uint32_t correlation,
                 uint64_t started, uint64_t ended) {
  printf("%s %lu %u %lu %lu ", kind, detail, correlation, started, ended);
  for (size_t index = 0; index < size; index++) printf("%02x", ((const uint8_t *)record)[index]);
  puts("");
}

static void supply(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = (uint8_t *)malloc(*size = 1 << 20);
  *most_records = 0;
}

#define SHOW(kind, type, detail)                                                     \
  {                                                                                  \
    auto *it = (const type *)record;                                                 \
    show(kind, it, sizeof *it, detail, it->correlationId, it->start, it->end);       \
  }

static void take_back(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t filled) {
  for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) SHOW("kernel", CUpti_ActivityKernel9, it->graphNodeId)
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) SHOW("transfer", CUpti_ActivityMemcpy5, it->bytes)
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) SHOW("transfer", CUpti_ActivityMemset4, it->bytes)
    if (record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) SHOW("replay", CUpti_ActivityGraphTrace, 0)
  }
  free(buffer);
}

static void replay_two_kernels(int *place) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  for (int node = 0; node < 2; node++) store<<<1, 1, 0, cudaStreamPerThread>>>(place);
  CHECK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, cudaStreamPerThread));
  CHECK(cudaDeviceSynchronize());
}

int main() {
  CUpti_SubscriberHandle subscriber;
  CHECK(cuptiSubscribe(&subscriber, nullptr, nullptr));
  CHECK(cuptiActivityRegisterCallbacks(supply, take_back));
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
    CHECK(cuptiActivityEnable(kind));
  int *place = device_ints(25);
  store<<<1, 1>>>(place);
  first_of(place);
  replay_two_kernels(place);
  CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
  replay_two_kernels(place);
  CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
}
