// on_double MODE | COUNT | WHAT COUNT: programs for driver_double.cpp. The modes are listed in `main`.
#include <cupti.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <unistd.h>

#include <chrono>
#include <map>
#include <string>

#include "common.h"
#include "driver_double.h"
#include "nccl_double.h"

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

// Each launch's number of blocks names it.
static void collectives() {
  NcclDouble world(0xfedcba9876543210, 2, 8), pair(7, 1, 2);
  auto with = [](unsigned blocks) { return [=] { CHECK(launch(1, blocks)); }; };
  NcclDouble::Call reduce = {world.COLLECTIVE, "AllReduce", 100, "ncclBfloat16"};
  world.group({reduce}, with(1));
  with(2)();
  world.group({{world.PAIRWISE, "Send", 3, "ncclFloat8e4m3"}}, nullptr);
  pair.group({reduce, {pair.COLLECTIVE, "AllGather", 5, "Unknown"}, {pair.PAIRWISE, "Recv", 2, "ncclInt64"}}, with(3));
  CUgraph source;
  CUgraphExec executable;
  CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
  with(4)(), world.group({reduce}, with(5));
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &source) || cuGraphInstantiateWithFlags(&executable, source, 0));
  CHECK(cuGraphLaunch(executable, nullptr));
  world.group({reduce}, with(6));
  CHECK(cuGraphLaunch(executable, nullptr));
}

static CUgraph capture(float by, unsigned blocks) {
  CUgraph captured;
  CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL) || launch(by, blocks));
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &captured));
  return captured;
}

static void replay_once(CUgraph source) {
  CUgraphExec executable;
  CHECK(cuGraphInstantiateWithFlags(&executable, source, 0) || cuGraphLaunch(executable, nullptr));
}

static void while_node() {
  CUgraph source = capture(1, 1);
  add_while_node(source, capture(2, 2));
  replay_once(source);
}

// Each node's number of blocks is the line that made it.
#define LAUNCH_HERE() CHECK(cuLaunchKernel(function, __LINE__, 1, 1, 1, 1, 1, 0, nullptr, values, nullptr))
#define BEGIN_CAPTURE() CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL))

static void node_lines() {
  CUgraph captured, child, body, source;
  BEGIN_CAPTURE();
  LAUNCH_HERE();
  LAUNCH_HERE();
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &captured) || cuGraphClone(&source, captured));
  BEGIN_CAPTURE();
  LAUNCH_HERE();
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &child));
  BEGIN_CAPTURE();
  LAUNCH_HERE();
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &body));
  CUgraphNode node;
  CUDA_KERNEL_NODE_PARAMS added = {function, 1, 1, 1, 1, 1, 1, 0, values};
  CHECK((added.gridDimX = __LINE__, cuGraphAddKernelNode(&node, source, nullptr, 0, &added)));
  CHECK(cuGraphAddChildGraphNode(&node, source, nullptr, 0, child));
  add_while_node(source, body);
  replay_once(source);
}

// As under PyTorch's `emit_nvtx(record_shapes=True)`.
static void operators() {
  for (int call = 1; call <= 100; call++) {
    char name[200];
    snprintf(name, sizeof name, "aten::neg, seq = %d, op_id = %d, sizes = [[%d, 8]], input_op_ids = [(%d,0)]", call,
             call + 1, 1 + call % 2, call);
    nvtxRangePushA(name);
    CHECK(launch(1, 1 + call % 2));
    nvtxRangePop();
  }
}

static void hung_query() {
  CUcontext context;
  hang_event_queries();
  replay_once(capture(1, 1));
  while (!has_hung_query()) usleep(1000);
  CHECK(cuCtxGetCurrent(&context) || cuCtxDestroy(context));
  puts("released");
}

// Each domain has its own stack. NCCL ends its ranges by the extension for payloads.
static void domains() {
  nvtxDomainHandle_t library = nvtxDomainCreateA("library");
  nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  range.message.registered = nvtxDomainRegisterStringA(library, "reduce");
  nvtxDomainRangePushEx(library, &range);
  CHECK(launch(1, 1));
  nvtxRangePopPayload(library, nullptr, 0);
  CHECK(launch(2, 1));
  nvtxRangePushA("step");
  nvtxDomainRangePop(library);
  CHECK(launch(3, 1));
  nvtxDomainRangePushEx(library, &range);
  nvtxRangePop();
  CHECK(launch(4, 1));
  nvtxDomainRangePop(library);
  CHECK(launch(5, 1));
}

static void under_openmp() {
  ((void (*)(void (*)()))dlsym(dlopen("libregion.so", RTLD_NOW), "in_target_region"))([] { CHECK(launch(1, 2)); });
}

static CUpti_SubscriberHandle subscriber;
static int callback_count;

static void count_callback(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) { callback_count++; }

// Looked up by name, as a profiler that loads CUPTI itself would; the other calls are linked.
static void subscribe() {
  CHECK(((decltype(&cuptiSubscribe))dlsym(RTLD_DEFAULT, "cuptiSubscribe"))(&subscriber, count_callback, nullptr));
  CHECK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
}

static void supply(uint8_t **buffer, size_t *size, size_t *) { *buffer = (uint8_t *)malloc(*size = 4096); }

static void show(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t filled) {
  for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;)
    printf("ended at %lu, ", ((CUpti_ActivityKernel9 *)record)->end);
  free(buffer);
  // A profiler may call CUPTI from here.
  CHECK(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_MEMSET));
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

static void graph_made_under_profiler() {
  subscribe();
  CHECK(cuptiActivityRegisterCallbacks(supply, show) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  CUgraphExec executable;
  CHECK(cuGraphInstantiateWithFlags(&executable, capture(1, 1), 0) || cuGraphLaunch(executable, nullptr));
  CHECK(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) || cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  CHECK(cuGraphLaunch(executable, nullptr));
}

// The headers here are older than these functions.
template <class... Arguments>
static int second_version(std::string name, Arguments... arguments) {
  return ((int (*)(Arguments...))dlsym(RTLD_DEFAULT, (name + "_v2").c_str()))(arguments...);
}

static void show_v2(uint8_t *buffer, size_t, size_t filled, void *) {
  for (CUpti_ActivityKernel9 *record = nullptr; !second_version("cuptiActivityGetNextRecord", subscriber, buffer, filled, &record);)
    printf("ended at %lu, ", record->end);
  free(buffer);
}

// As JAX's profiler does from CUPTI 13.3.
static void profile_v2() {
  const int timestamp_callback = 22;
  CUpti_TimestampCallbackFunc clock = [] { return uint64_t(7); };
  size_t size = sizeof clock;
  CHECK(launch(1, 1) || second_version("cuptiSubscribe", &subscriber, count_callback, nullptr, nullptr));
  CHECK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
  CHECK(second_version("cuptiActivitySetAttribute", subscriber, timestamp_callback, &size, &clock));
  CHECK(second_version("cuptiActivityRegisterCallbacks", subscriber, supply, show_v2));
  CHECK(second_version("cuptiActivityEnable", subscriber, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, nullptr) || launch(2, 2));
  CHECK(second_version("cuptiActivityDisable", subscriber, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, nullptr));
  CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) || cuptiUnsubscribe(subscriber) || launch(3, 3));
  printf("%d callbacks\n", callback_count);
}

static void loop(int count) {
  auto start = std::chrono::steady_clock::now();
  for (int index = 0; index < count; index++) CHECK(launch(1, 1));
  printf("%ld ns a launch\n", (std::chrono::steady_clock::now() - start) / std::chrono::nanoseconds(count));
}

static void beside_a_persistent_kernel() {
  CHECK(launch(2, PERSISTENT_BLOCKS));
  for (int index = 0; index < 40000; index++) CHECK(launch(1, 1));
  for (int waited_ms = 0; waited_ms < 20000 && is_withholding_records(); waited_ms++) usleep(1000);
  CHECK(is_withholding_records() || cuCtxSynchronize());
}

// Makes `count` of something, with a launch for each.
static void many(std::string what, int count) {
  for (int number = 0; number < count; number++) {
    std::string name = "fused_add_mul_layer_norm_" + std::to_string(number);
    nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    if (what == "allocations") CHECK(cuMemAlloc(&inside, 16));
    if (what == "kernels") CHECK(cuModuleGetFunction(&function, nullptr, name.c_str()));
    if (what == "ranges") nvtxRangePushA(name.c_str());
    if (what == "registered-ranges")
      range.message.registered = nvtxDomainRegisterStringA(nullptr, name.c_str()), nvtxRangePushEx(&range);
    CHECK(launch(1, 1));
    nvtxRangePop();
  }
}

int main(int count, char **arguments) {
  std::string mode = arguments[1];
  if (mode == "profiler-first") subscribe();
  CHECK(cuInit(0));
  CHECK(cuModuleGetFunction(&function, nullptr, "_Z5scalefPf"));
  CHECK(cuMemAlloc(&memory, 1000));
  inside = memory + 16;
  const std::map<std::string, void (*)()> modes = {
      {"work", work},
      {"graph", graph},
      {"while-node", while_node},
      {"node-lines", node_lines},
      {"operators", operators},
      {"events", events},
      {"hung-query", hung_query},
      {"domains", domains},
      {"under-openmp", under_openmp},
      {"fault", [] { CHECK(launch(1, FAULTING_BLOCKS)); }},
      {"profiler", [] { launch(1, 1), subscribe(), profile(); }},
      {"profiler-first", profile},
      {"graph-under-profiler", graph_made_under_profiler},
      {"collectives", collectives},
      {"profiler-v2", profile_v2},
      {"persistent", beside_a_persistent_kernel},
  };
  if (count > 2) many(mode, std::stoi(arguments[2]));
  else modes.count(mode) ? modes.at(mode)() : loop(std::stoi(mode));
  CHECK(cuCtxSynchronize());
  CHECK(cuMemFree(memory));
}
