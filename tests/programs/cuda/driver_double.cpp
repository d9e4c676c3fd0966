// Stands in for both the CUDA driver and CUPTI, on machines without a GPU. It is built with NVIDIA's
// headers, so every struct, id and signature is theirs. Its activity records are those that
// capture_records.cu printed on a device, with new ids and times: a kernel takes 1 µs for each block.
#include <cupti.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "driver_double.h"

static std::set<int> kinds;
static std::mutex kinds_mutex;
static bool is_enabled(int kind) { return std::lock_guard(kinds_mutex), kinds.count(kind); }

struct CUfunc_st {
  std::string name;
  int local_bytes;
};
struct CUgraphNode_st {
  uint64_t id;
  CUDA_KERNEL_NODE_PARAMS parameters;
  float scale;
  CUdeviceptr memory;
  void *values[2];
  // Of a while node, which is then no kernel.
  CUgraph body;
  // Likewise, of a child-graph node.
  CUgraph child;
  // Likewise, of a node that writes a value.
  CUstreamBatchMemOpParams write;
};
struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
  std::vector<std::pair<CUgraphNode, CUgraphNode>> edges;
};
struct CUgraphExec_st {
  std::list<CUgraphNode_st> nodes, nodes_in_loop;
  // All nodes, each after those that it depends on.
  std::vector<CUgraphNode_st> in_order;
  bool is_traceable = is_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
};

struct CUevent_st {
  uint64_t device_ns;
  int life;
  bool is_never_reached;
};

namespace {

using Bytes = std::vector<uint8_t>;
const CUcontext context = (CUcontext)0x1000;
std::map<std::string, Bytes> captured_records;
CUpti_CallbackFunc subscriber;
std::set<std::pair<int, int>> callbacks;
CUpti_BuffersCallbackRequestFunc request_buffer;
CUpti_BuffersCallbackCompleteFunc return_buffer;
CUpti_TimestampCallbackFunc read_clock;
std::mutex buffer_mutex;
uint8_t *buffer;
size_t buffer_size, filled;
uint32_t correlation, last_correlation;
uint64_t last_node_id;
CUgraph capture;
// The clock of events, which only replays move, and the number of the context's present life.
std::atomic<uint64_t> device_ns;
std::atomic<int> life;
thread_local CUstreamCaptureMode capture_mode;
bool has_had_subscriber;
std::atomic<bool> is_sampling, has_refused_counters, is_in_slow_launch, queries_hang, is_in_hung_query;
std::set<CUstream> stopped_streams;
bool is_ruined, is_ruin_noticed;
int write_count;
std::map<CUdevice_attribute, int> device_attributes;
int kernel_registers = 24;

#define NAMED(name) {CUPTI_DRIVER_TRACE_CBID_##name, #name}
const std::map<uint32_t, const char *> call_names = {
    NAMED(cuLaunchKernel), NAMED(cuLaunchKernelEx), NAMED(cuMemAlloc_v2), NAMED(cuMemFree_v2),
    NAMED(cuMemcpyHtoD_v2), NAMED(cuMemcpy2D_v2), NAMED(cuMemcpy3D_v2), NAMED(cuCtxSynchronize),
    NAMED(cuStreamBeginCapture_v2), NAMED(cuStreamEndCapture), NAMED(cuGraphInstantiateWithFlags),
    NAMED(cuGraphAddKernelNode_v2), NAMED(cuGraphAddChildGraphNode), NAMED(cuGraphClone),
    NAMED(cuEventRecord), NAMED(cuStreamWaitEvent), NAMED(cuMemHostRegister_v2),
    NAMED(cuGraphLaunch), NAMED(cuGraphExecKernelNodeSetParams_v2)};

void notify(CUpti_CallbackDomain domain, uint32_t id, const void *data) {
  if (subscriber && callbacks.count({domain, id})) subscriber(nullptr, domain, id, data);
}

template <class Body>
CUresult call(uint32_t id, const void *parameters, Body body) {
  CUpti_CallbackData data = {CUPTI_API_ENTER, call_names.at(id), parameters};
  data.context = context;
  data.correlationId = ++last_correlation;
  notify(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  // A callback may have made calls of its own.
  correlation = data.correlationId;
  CUresult result = body();
  data.callbackSite = CUPTI_API_EXIT;
  data.functionReturnValue = &result;
  notify(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  return result;
}

#define CALL(name, ...) \
  name##_params packed = {__VA_ARGS__}; \
  return call(CUPTI_DRIVER_TRACE_CBID_##name, &packed, body)

constexpr size_t RECORD_BYTES = 256;

std::atomic<bool> is_withholding;
std::vector<std::tuple<uint8_t *, size_t, size_t>> full_buffers;

void hand_back() {
  if (buffer) full_buffers.push_back({buffer, buffer_size, filled});
  buffer = nullptr;
  if (is_withholding) return;
  for (auto [start, size, used] : std::exchange(full_buffers, {})) return_buffer(nullptr, 0, start, size, used);
}

template <class Record, class Edit>
CUresult emit(const char *captured, uint64_t duration, Edit edit) {
  std::lock_guard lock(buffer_mutex);
  Record record = {};
  memcpy(&record, captured_records.at(captured).data(), std::min(sizeof record, captured_records.at(captured).size()));
  if (!is_enabled(record.kind)) return CUDA_SUCCESS;
  record.correlationId = correlation;
  record.start = read_clock();
  record.end = record.start + duration;
  edit(record);
  if (filled + RECORD_BYTES > buffer_size) hand_back();
  size_t most_records;
  if (!buffer) request_buffer(&buffer, &buffer_size, &most_records), filled = 0;
  memcpy(buffer + filled, &record, sizeof record);
  filled += RECORD_BYTES;
  return CUDA_SUCCESS;
}

CUresult run_kernel(unsigned blocks, uint64_t node) {
  if (blocks == 0) return CUDA_ERROR_INVALID_VALUE;
  if (blocks == SLOW_BLOCKS) is_in_slow_launch = true, usleep(100), is_in_slow_launch = false;
  if (blocks == FAULTING_BLOCKS && getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") && !has_had_subscriber) puts("core dump");
  return emit<CUpti_ActivityKernel9>("kernel", 1000 * blocks, [&](auto &record) {
    record.graphNodeId = node;
    if (blocks == PERSISTENT_BLOCKS) record.end = 0, is_withholding = true;
  });
}

// Gives whether the stream gets past a kernel of so many blocks, or with 0 past anything else.
bool gets_past(CUstream stream, unsigned blocks = 0) {
  if (!stream) stream = CU_STREAM_LEGACY;
  if (stopped_streams.count(stream)) return false;
  is_ruined |= blocks == RUINING_BLOCKS;
  return !((blocks == RUINING_BLOCKS || blocks == ENDLESS_BLOCKS) && stopped_streams.insert(stream).second);
}

void put_in_order(CUgraph graph, CUgraphNode node, std::set<CUgraphNode> &placed, CUgraphExec executable) {
  if (!placed.insert(node).second) return;
  for (auto [from, to] : graph->edges)
    if (to == node) put_in_order(graph, from, placed, executable);
  executable->in_order.push_back(*node);
}

CUresult run_copy(size_t bytes) {
  return emit<CUpti_ActivityMemcpy5>("transfer", bytes, [&](auto &record) { record.bytes = bytes; });
}

// The driver would crash on a dead event, and ruin the capture.
CUevent usable(CUevent event) {
  if (event->life != life || (capture && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)) abort();
  return event;
}

CUgraphNode add_kernel(CUgraph graph, CUDA_KERNEL_NODE_PARAMS parameters) {
  auto *node = graph->nodes.emplace_back(new CUgraphNode_st{++last_node_id, parameters});
  node->scale = *(float *)parameters.kernelParams[0], node->memory = *(CUdeviceptr *)parameters.kernelParams[1];
  node->values[0] = &node->scale, node->values[1] = &node->memory;
  node->parameters.kernelParams = node->values;
  return node;
}

// Only of a graph of kernels.
CUgraph copy_of(CUgraph original) {
  CUgraph copy = new CUgraph_st;
  for (CUgraphNode node : original->nodes) add_kernel(copy, node->parameters);
  return copy;
}

void clone_nodes(CUgraph graph, std::list<CUgraphNode_st> &clones, CUgraphExec executable) {
  for (CUgraphNode original : graph->nodes) {
    if (original->body) clone_nodes(original->body, executable->nodes_in_loop, executable);
    if (original->child) clone_nodes(original->child, clones, executable);
    if (original->body || original->child || original->write.operation) continue;
    CUpti_GraphData cloning = {};
    cloning.originalNode = original;
    cloning.node = &clones.emplace_back(CUgraphNode_st{++last_node_id, original->parameters});
    CUpti_ResourceData data = {context, {}, &cloning};
    notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &data);
  }
}

}  // namespace

void add_while_node(CUgraph graph, CUgraph body) {
  graph->nodes.emplace_back(new CUgraphNode_st{++last_node_id})->body = body;
}

void set_device_attributes(std::map<CUdevice_attribute, int> attributes) { device_attributes = attributes; }
void set_kernel_registers(int count) { kernel_registers = count; }
bool is_withholding_records() { return is_withholding; }
bool is_timing() { return is_enabled(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL); }
bool has_answered_for_counters() { return is_sampling || has_refused_counters; }
void notice_ruin() { is_ruin_noticed = is_ruined; }
int stream_writes() { return write_count; }
void hang_event_queries() { queries_hang = true; }
bool has_hung_query() { return is_in_hung_query; }

// As under SELinux, where a library's tables cannot be made writable again.
extern "C" int mprotect(void *page, size_t size, int protection) {
  Dl_info library;
  if (getenv("DOUBLE_REFUSES_MPROTECT") && dladdr(page, &library)) return errno = EACCES, -1;
  return syscall(SYS_mprotect, page, size, protection);
}

CUresult cuInit(unsigned) {
  std::ifstream lines(RECORDS);
  for (std::string kind, skipped, hex; lines >> kind >> skipped >> skipped >> skipped >> skipped >> hex;) {
    Bytes &bytes = captured_records[kind] = {};
    for (size_t at = 0; at < hex.size(); at += 2) bytes.push_back(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  if (const char *tool = getenv("CUDA_INJECTION64_PATH"))
    ((int (*)())dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))();
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int, CUdevice) { return strcpy(name, "double"), CUDA_SUCCESS; }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice) { return memset(uuid, 0x11, sizeof *uuid), CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  return device_attributes.count(attribute) ? *value = device_attributes[attribute], CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetName(const char **name, CUfunction function) { return *name = function->name.c_str(), CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
          : error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
                                              : "CUDA_ERROR_INVALID_VALUE";
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *current) { return *current = context, CUDA_SUCCESS; }
CUresult cuCtxDestroy(CUcontext) { return life++, CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { return std::swap(*mode, capture_mode), CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent *event, unsigned) { return *event = new CUevent_st{0, life}, CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { return usable(event)->life = -1, CUDA_SUCCESS; }
CUresult cuStreamQuery(CUstream) { return CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  auto body = [&] {
    usable(event)->device_ns = device_ns, event->is_never_reached = !gets_past(stream);
    return CUDA_SUCCESS;
  };
  CALL(cuEventRecord, event, stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  auto body = [&] { return gets_past(stream, event->is_never_reached ? ENDLESS_BLOCKS : 0), CUDA_SUCCESS; };
  CALL(cuStreamWaitEvent, stream, event, flags);
}

CUresult cuMemHostRegister(void *memory, size_t size, unsigned flags) {
  auto body = [] { return CUDA_SUCCESS; };
  CALL(cuMemHostRegister_v2, memory, size, flags);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned) {
  return *address = (CUdeviceptr)memory, CUDA_SUCCESS;
}

// It would become a node of the program's graph.
CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned) {
  if (capture) abort();
  if (gets_past(stream)) *(std::atomic<cuuint32_t> *)address = value;
  return write_count++, CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  while (queries_hang) is_in_hung_query = true, sleep(1);
  return usable(event)->is_never_reached ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

// cuda.h gives the plain name, which every driver exports, to the second version.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent from, CUevent to) {
  return *milliseconds = int64_t(usable(to)->device_ns - usable(from)->device_ns) / 1e6, CUDA_SUCCESS;
}

// As the driver's does, this gives the library's own function whatever its symbol table says.
CUresult cuGetProcAddress(const char *name, void **function, int, cuuint64_t, CUdriverProcAddressQueryResult *) {
  return *function = (void *)cuGraphLaunch, strcmp(name, "cuGraphLaunch") ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) {
  return *function = new CUfunc_st{name}, CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  // It grows with each question, so that asking again shows.
  if (attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) return *value = function->local_bytes += 48, CUDA_SUCCESS;
  *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? kernel_registers : attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? 100 : 0;
  return CUDA_SUCCESS;
}

// Every kernel takes a float and a pointer.
CUresult cuFuncGetParamInfo(CUfunction, size_t position, size_t *offset, size_t *size) {
  *offset = 8 * position, *size = 4 + 4 * position;
  return position < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  auto body = [&] {
    if (is_ruin_noticed) return CUDA_ERROR_ILLEGAL_ADDRESS;
    return size > MOST_BYTES ? CUDA_ERROR_OUT_OF_MEMORY : (*address = (CUdeviceptr)malloc(size), CUDA_SUCCESS);
  };
  CALL(cuMemAlloc_v2, address, size);
}

CUresult cuMemFree(CUdeviceptr address) {
  auto body = [&] { return free((void *)address), CUDA_SUCCESS; };
  CALL(cuMemFree_v2, address);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  // The driver may carry a copy out in parts.
  auto body = [&] { return run_copy(bytes / 2), run_copy(bytes - bytes / 2); };
  CALL(cuMemcpyHtoD_v2, to, from, bytes);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *copy) {
  auto body = [&] { return run_copy(copy->WidthInBytes * copy->Height); };
  CALL(cuMemcpy2D_v2, copy);
}

CUresult cuMemcpy3D(const CUDA_MEMCPY3D *copy) {
  auto body = [&] { return run_copy(copy->WidthInBytes * copy->Height * copy->Depth); };
  CALL(cuMemcpy3D_v2, copy);
}

CUresult cuCtxSynchronize() {
  return call(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, nullptr, [] {
    while (!is_ruined && !stopped_streams.empty()) pause();
    return is_ruined ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **values,
                        void **extra) {
  auto body = [&] {
    if (is_ruin_noticed) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (!capture && gets_past(stream, grid_x)) return run_kernel(grid_x, 0);
    if (!capture) return is_ruined && getenv("CUDA_LAUNCH_BLOCKING") ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
    CUgraphNode node = add_kernel(capture, {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, values});
    if (capture->nodes.size() > 1) capture->edges.emplace_back(capture->nodes.end()[-2], node);
    return CUDA_SUCCESS;
  };
  CALL(cuLaunchKernel, function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, values, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **values, void **extra) {
  auto body = [&] { return run_kernel(config->gridDimX, 0); };
  CALL(cuLaunchKernelEx, config, function, values, extra);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  auto body = [&] { return capture = new CUgraph_st, CUDA_SUCCESS; };
  CALL(cuStreamBeginCapture_v2, stream, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  auto body = [&] { return *graph = capture, capture = nullptr, CUDA_SUCCESS; };
  CALL(cuStreamEndCapture, stream, graph);
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
  return *status = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *, CUgraph *,
                                const CUgraphNode **last, const CUgraphEdgeData **, size_t *count) {
  return *last = &capture->nodes.back(), *count = 1, cuStreamIsCapturing(stream, status);
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *parameters) {
  auto body = [&] { return *node = add_kernel(graph, *parameters), CUDA_SUCCESS; };
  CALL(cuGraphAddKernelNode_v2, node, graph, after, count, parameters);
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                  CUgraph child) {
  auto body = [&] {
    *node = graph->nodes.emplace_back(new CUgraphNode_st{++last_node_id});
    return (*node)->child = copy_of(child), CUDA_SUCCESS;
  };
  CALL(cuGraphAddChildGraphNode, node, graph, after, count, child);
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child) { return *child = node->child, CUDA_SUCCESS; }

CUresult cuGraphClone(CUgraph *copy, CUgraph original) {
  auto body = [&] { return *copy = copy_of(original), CUDA_SUCCESS; };
  CALL(cuGraphClone, copy, original);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  if (nodes) std::copy(graph->nodes.begin(), graph->nodes.end(), nodes);
  return *count = graph->nodes.size(), CUDA_SUCCESS;
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *, size_t *count) {
  for (size_t edge = 0; from && edge < *count; edge++) std::tie(from[edge], to[edge]) = graph->edges[edge];
  return *count = graph->edges.size(), CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, const CUgraphEdgeData *,
                                size_t count) {
  for (size_t edge = 0; edge < count; edge++) graph->edges.emplace_back(from[edge], to[edge]);
  return CUDA_SUCCESS;
}

static std::map<CUgraphNode, CUgraph> graph_of_write;

CUresult cuGraphAddBatchMemOpNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *, size_t,
                                  const CUDA_BATCH_MEM_OP_NODE_PARAMS *parameters) {
  *node = graph->nodes.emplace_back(new CUgraphNode_st{++last_node_id});
  return (*node)->write = parameters->paramArray[0], graph_of_write[*node] = graph, CUDA_SUCCESS;
}

CUresult cuGraphDestroyNode(CUgraphNode node) {
  auto &[nodes, edges] = *graph_of_write.at(node);
  auto touches = [&](auto edge) { return edge.first == node || edge.second == node; };
  edges.erase(std::remove_if(edges.begin(), edges.end(), touches), edges.end());
  return nodes.erase(std::find(nodes.begin(), nodes.end(), node)), CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
  if (node->write.operation) return *type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, CUDA_SUCCESS;
  *type = node->body ? CU_GRAPH_NODE_TYPE_CONDITIONAL : node->child ? CU_GRAPH_NODE_TYPE_GRAPH : CU_GRAPH_NODE_TYPE_KERNEL;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *parameters) {
  return *parameters = node->parameters, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  auto body = [&] {
    *executable = new CUgraphExec_st;
    clone_nodes(graph, (*executable)->nodes, *executable);
    std::set<CUgraphNode> placed;
    for (CUgraphNode node : graph->nodes) put_in_order(graph, node, placed, *executable);
    return CUDA_SUCCESS;
  };
  CALL(cuGraphInstantiateWithFlags, executable, graph, flags);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *set) {
  auto body = [] { return CUDA_SUCCESS; };
  CALL(cuGraphExecKernelNodeSetParams_v2, executable, node, set);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  auto body = [&] {
    // CUPTI 13.0 crashes here too.
    if (is_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE) && !executable->is_traceable) abort();
    device_ns += 77;
    for (auto &node : executable->in_order) {
      if (!gets_past(stream, node.parameters.gridDimX)) return CUDA_SUCCESS;
      if (node.write.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32)
        *(std::atomic<cuuint32_t> *)node.write.writeValue.address = node.write.writeValue.value;
    }
    if (is_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE)) return emit<CUpti_ActivityGraphTrace>("replay", 77, [](auto &) {});
    // Independent nodes end in any order.
    for (auto node = executable->nodes.rbegin(); node != executable->nodes.rend(); node++)
      run_kernel(node->parameters.gridDimX, node->id);
    for (int turn = 0; turn < 3; turn++)
      for (auto &node : executable->nodes_in_loop) run_kernel(node.parameters.gridDimX, node.id);
    return CUDA_SUCCESS;
  };
  CALL(cuGraphLaunch, executable, stream);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *) {
  if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  has_had_subscriber = true;
  return *handle = (CUpti_SubscriberHandle)0x2000, subscriber = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, uint32_t id) {
  enable ? (void)callbacks.insert({domain, id}) : (void)callbacks.erase({domain, id});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return subscriber = nullptr, CUPTI_SUCCESS; }

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, uint32_t id, const char **name) {
  return call_names.count(id) ? (*name = call_names.at(id), CUPTI_SUCCESS) : CUPTI_ERROR_INVALID_PARAMETER;
}

static uint32_t cupti_version() {
  const char *chosen = getenv("DOUBLE_CUPTI_VERSION");
  return chosen ? atoi(chosen) : 130500;
}

CUptiResult cuptiGetVersion(uint32_t *version) { return *version = cupti_version(), CUPTI_SUCCESS; }

// CUPTI 13.2 crashes if it is asked this before anyone has subscribed.
extern "C" CUptiResult cuptiActivityGetEnabledKinds(void *, void *, void *, uint32_t *count) {
  if (cupti_version() / 100 == 1302) abort();
  return std::lock_guard(kinds_mutex), *count = kinds.size(), CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext, uint32_t *device) { return *device = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) { return *id = node->id, CUPTI_SUCCESS; }

// CUPTI 13.0 gives no records to a thread that was in a launch when they were enabled.
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && is_in_slow_launch) abort();
  return std::lock_guard(kinds_mutex), kinds.insert(kind), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return std::lock_guard(kinds_mutex), kinds.erase(kind), CUPTI_SUCCESS; }

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  return read_clock = clock, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return request_buffer = request, return_buffer = complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  std::lock_guard lock(buffer_mutex);
  if (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) is_withholding = false;
  return hand_back(), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t size, CUpti_Activity **record) {
  uint8_t *next = *record ? (uint8_t *)*record + RECORD_BYTES : records;
  return next < records + size ? (*record = (CUpti_Activity *)next, CUPTI_SUCCESS) : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

#include "pm_sampling_double.h"

// CUPTI 13.5 refuses each second version in a process that has used a first, as the hook has.
#define REFUSED(name) \
  CUptiResult refuse_##name() asm(#name); \
  CUptiResult refuse_##name() { return CUPTI_ERROR_NOT_COMPATIBLE; }
REFUSED(cuptiSubscribe_v2)
REFUSED(cuptiActivitySetAttribute_v2)
REFUSED(cuptiActivityRegisterCallbacks_v2)
REFUSED(cuptiActivityEnable_v2)
REFUSED(cuptiActivityDisable_v2)
REFUSED(cuptiActivityGetNextRecord_v2)
