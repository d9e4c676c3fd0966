// on_double work|graph|events|profiler|profiler-first|COUNT: programs for driver_double.cpp.
#include <cupti.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>
#include <string>

#include "common.h"

static CUfunction function;
static CUdeviceptr memory, inside;
static float scale;
static void *values[] = {&scale, &inside};

static CUresult launch(float by, unsigned blocks) {
  scale = by;
  return cuLaunchKernel(function, blocks, 2, 1, 32, 4, 1, 28, nullptr, values, nullptr);
}

static void work() {
  nvtxRangePushA("step");
  CHECK(launch(2.5, 1));
  nvtxRangePop();
  struct {
    float scale;
    CUdeviceptr memory;
  } packed = {3.5, inside};
  size_t size = sizeof packed;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_END};
  CUlaunchAttribute attributes[2] = {{CU_LAUNCH_ATTRIBUTE_PRIORITY}, {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}};
  attributes[1].value.clusterDim = {2, 1, 1};
  CUlaunchConfig config = {4, 1, 1, 64, 1, 1, 0, CU_STREAM_PER_THREAD, attributes, 2};
  CHECK(cuLaunchKernelEx(&config, function, nullptr, extra));
  CHECK(launch(4.5, 0) != CUDA_ERROR_INVALID_VALUE);

  char host[100];
  CHECK(cuMemcpyHtoD(inside, host, 99));
  CUDA_MEMCPY2D flat = {};
  flat.srcMemoryType = CU_MEMORYTYPE_HOST, flat.dstMemoryType = CU_MEMORYTYPE_DEVICE, flat.dstDevice = memory;
  flat.dstXInBytes = 1, flat.dstY = 2, flat.dstPitch = 10, flat.WidthInBytes = 3, flat.Height = 5;
  CHECK(cuMemcpy2D(&flat));
  CUDA_MEMCPY3D deep = {};
  deep.srcMemoryType = deep.dstMemoryType = CU_MEMORYTYPE_DEVICE, deep.dstDevice = memory;
  deep.dstXInBytes = 1, deep.dstY = 2, deep.dstZ = 3, deep.dstPitch = 10, deep.dstHeight = 10;
  deep.WidthInBytes = 2, deep.Height = 3, deep.Depth = 7;
  CHECK(cuMemcpy3D(&deep));
}

static void graph() {
  CUgraph source;
  CUgraphExec executable;
  CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(launch(1, 1) || launch(2, 2));
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &source));
  CHECK(cuGraphInstantiateWithFlags(&executable, source, 0));
  CHECK(cuGraphLaunch(executable, nullptr));
  CUgraphNode nodes[2];
  size_t count = 2;
  CHECK(cuGraphGetNodes(source, nodes, &count));
  CUDA_KERNEL_NODE_PARAMS parameters = {function, 2, 1, 1, 8, 1, 1, 0, values};
  scale = 3;
  CHECK(cuGraphExecKernelNodeSetParams(executable, nodes[1], &parameters));
  CHECK(cuGraphLaunch(executable, nullptr));
}

// What a tracer with events of its own must get right. Each launch's scale names its case.
static void events() {
  void *found;
  CHECK(cuGetProcAddress("cuGraphLaunch", &found, CUDA_VERSION, 0, nullptr));
  auto replay = (decltype(&cuGraphLaunch))found;
  CUgraph source;
  CUgraphExec executable;
  for (int round = 0; round < 2; round++) {
    CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL) || launch(1, 1));
    usleep(60000);
    CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &source) || cuGraphInstantiateWithFlags(&executable, source, 0));
    CHECK(replay(executable, nullptr));
  }
  CUcontext context;
  CHECK(cuCtxGetCurrent(&context) || cuCtxDestroy(context) || replay(executable, nullptr));

  auto launch_on = [](float by, uintptr_t stream) {
    scale = by;
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, (CUstream)stream, values, nullptr));
    return (CUstream)stream;
  };
  CUevent event;
  CHECK(cuEventCreate(&event, 0) || cuEventRecord(event, launch_on(2, 0x20)));
  CHECK(cuStreamWaitEvent((CUstream)0x30, event, 0) || cuStreamQuery(launch_on(3, 0x30)));
  launch_on(4, 0x40);
  exit(0);
}

static CUpti_SubscriberHandle subscriber;
static int callback_count;

// Looked up by name, as a profiler that loads CUPTI itself would; the other calls are linked.
static void subscribe() {
  auto count = [](void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) { callback_count++; };
  CHECK(((decltype(&cuptiSubscribe))dlsym(RTLD_DEFAULT, "cuptiSubscribe"))(&subscriber, count, nullptr));
  CHECK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
}

static void supply(uint8_t **buffer, size_t *size, size_t *) { *buffer = (uint8_t *)malloc(*size = 4096); }

static void show(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t filled) {
  for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;)
    printf("ended at %lu, ", ((CUpti_ActivityKernel9 *)record)->end);
  free(buffer);
}

static void profile() {
  CHECK(cuptiActivityRegisterTimestampCallback([] { return uint64_t(7); }));
  CHECK(cuptiActivityRegisterCallbacks(supply, show));
  CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  CHECK(launch(2, 2));
  CHECK(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  CHECK(cuptiUnsubscribe(subscriber));
  CHECK(launch(3, 3));
  printf("%d callbacks\n", callback_count);
}

static void loop(int count) {
  auto start = std::chrono::steady_clock::now();
  for (int index = 0; index < count; index++) CHECK(launch(1, 1));
  printf("%ld ns a launch\n", (std::chrono::steady_clock::now() - start) / std::chrono::nanoseconds(count));
}

int main(int, char **arguments) {
  std::string mode = arguments[1];
  if (mode == "profiler-first") subscribe();
  CHECK(cuInit(0));
  CHECK(cuModuleGetFunction(&function, nullptr, "_Z5scalefPf"));
  CHECK(cuMemAlloc(&memory, 1000));
  inside = memory + 16;
  if (mode == "events") events();
  if (mode == "profiler") CHECK(launch(1, 1));
  if (mode == "profiler") subscribe();
  mode == "work" ? work() : mode == "graph" ? graph() : mode[0] == 'p' ? profile() : loop(std::stoi(mode));
  CHECK(cuCtxSynchronize());
  CHECK(cuMemFree(memory));
}
