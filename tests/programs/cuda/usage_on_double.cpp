// usage_on_double MODE: programs on driver_double.cpp for sampled timing, pauses, occupancy and a GPU's counters.
#include <cuda_occupancy.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <random>
#include <string>

#include "common.h"
#include "driver_double.h"

static float scale;
static CUdeviceptr memory;
static void *values[] = {&scale, &memory};

static CUfunction kernel(const char *name) {
  CUfunction function;
  CHECK(cuModuleGetFunction(&function, nullptr, name));
  return function;
}

static void launch(CUfunction function, unsigned blocks, unsigned threads = 1, unsigned shared = 0, CUstream stream = 0) {
  CHECK(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, values, nullptr));
}

static CUgraphExec graph_of(const char *node) {
  CUgraph source;
  CUgraphExec graph;
  CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch(kernel(node), 1, 1, 0, CU_STREAM_PER_THREAD);
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &source) || cuGraphInstantiateWithFlags(&graph, source, 0));
  return graph;
}

// Only work makes the hook switch CUPTI.
static void copy_until(bool is_timed) {
  while (is_timing() != is_timed) {
    usleep(1000);
    CHECK(cuMemcpyHtoD(memory, &scale, sizeof scale));
  }
}

// Comes late, as after loading a model, and gives way to the bursts of sampled timing.
static void start_up() {
  usleep(200000);
  launch(kernel("first"), 5);
  copy_until(false);
}

// Prints in how many of a hundred steps CUPTI was timing.
static void take_steps(int count) {
  CUfunction brief = kernel("brief"), lengthy = kernel("lengthy");
  CUgraphExec graph = graph_of("node");
  int timed = 0;
  for (int step = 0; step < count; step++) {
    launch(brief, 2), usleep(100);
    launch(lengthy, SLOW_BLOCKS);
    CHECK(cuGraphLaunch(graph, nullptr) || cuCtxSynchronize());
    timed += is_timing();
  }
  printf("%d\n", 100 * timed / count);
}

static void replay_two_graphs() {
  CUgraphExec graphs[] = {graph_of("common"), graph_of("rare")};
  for (int turn = 0; turn < 5000; turn++) CHECK(cuGraphLaunch(graphs[turn % 50 == 0], nullptr));
}

// It sets up, works and works on, and waits for a line of input in between. It never waits for the device.
static void work_on_request() {
  auto await_request = [] { puts("ready"), fflush(stdout), getchar(); };
  CHECK(cuMemAlloc(&memory, 64));  // the allocation
  CUgraphExec graph = graph_of("node");
  await_request();
  CHECK(cuGraphLaunch(graph, nullptr));
  CUfunction last = kernel("last");
  copy_until(true);
  start_up(), launch(last, 1);
  await_request();
  launch(last, 1);
  exit(0);
}

// Prints the warps that NVIDIA's calculator gives each launch, and all that it says limits them.
static void fill_multiprocessors() {
  struct Device { int major, minor, threads, blocks, shared_kib, reserved; };
  std::mt19937 random(17);
  for (Device device : {Device{7, 0, 2048, 32, 96, 0}, {7, 5, 1024, 16, 64, 0}, {8, 0, 2048, 32, 164, 1024},
                        {8, 9, 1536, 24, 100, 1024}, {9, 0, 2048, 32, 228, 1024}, {12, 0, 1536, 24, 100, 1024}}) {
    set_device_attributes({{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device.major},
                           {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device.threads},
                           {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, device.blocks},
                           {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
                           {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, device.shared_kib << 10},
                           {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, device.reserved}});
    cudaOccDeviceProp known;
    known.computeMajor = device.major, known.computeMinor = device.minor, known.numSms = 1, known.warpSize = 32;
    known.maxThreadsPerBlock = 1024, known.maxThreadsPerMultiprocessor = device.threads;
    known.regsPerBlock = known.regsPerMultiprocessor = 65536;
    known.sharedMemPerBlock = 48 << 10, known.sharedMemPerMultiprocessor = device.shared_kib << 10;
    known.reservedSharedMemPerBlock = device.reserved, known.sharedMemPerBlockOptin = (device.shared_kib << 10) - device.reserved;
    for (int turn = 0; turn < 200; turn++) {
      int threads = 1 + random() % (turn % 2 ? 64 : 1024), shared = turn % 3 ? 0 : random() % 60000;
      cudaOccFuncAttributes function;
      function.maxThreadsPerBlock = 1024, function.numRegs = 1 + random() % (turn % 5 ? 64 : 255);
      set_kernel_registers(function.numRegs);
      function.sharedSizeBytes = 100, function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
      function.maxDynamicSharedSizeBytes = shared, function.numBlockBarriers = 1;
      cudaOccDeviceState state;
      cudaOccResult fit;
      CHECK(cudaOccMaxActiveBlocksPerMultiprocessor(&fit, &known, &function, &state, threads, shared));
      launch(kernel("any"), 1, threads, shared);
      printf("%d %d", fit.activeBlocksPerMultiprocessor * ((threads + 31) / 32), device.threads / 32);
      for (auto [bit, name] : {std::pair{OCC_LIMIT_WARPS, "group_size"}, {OCC_LIMIT_BLOCKS, "group_count"},
                               {OCC_LIMIT_REGISTERS, "registers"}, {OCC_LIMIT_SHARED_MEMORY, "shared_memory"}})
        if (fit.limitingFactors & bit) printf(" %s", name);
      puts("");
    }
  }
}

// A phase that reads much and one that computes much, and then a fault, as tests/programs/nvml/double.c is to tell them.
static void phases_and_fault() {
  CUfunction step = kernel("step");
  for (const char *counters : {"85 10", "20 70"}) {
    std::ofstream(getenv("NVML_COUNTERS")) << counters;
    for (int turn = 0; turn < 200; turn++) launch(step, 1), usleep(10000);
  }
  launch(step, RUINING_BLOCKS);
  std::ofstream(getenv("NVML_XIDS")) << "31\n43\n";
}

// The kernels take as long as the double's records say.
static void long_and_short_kernels() {
  CUfunction lengthy = kernel("lengthy"), brief = kernel("brief");
  launch(kernel("first"), 1);
  while (!has_answered_for_counters()) usleep(10000);
  for (int turn = 0; turn < 200; turn++) launch(brief, 100), launch(lengthy, 2000), usleep(3000);
}

int main(int, char **arguments) {
  CHECK(cuInit(0));
  const std::map<std::string, void (*)()> modes = {
      {"steps", [] { take_steps(6000); }},
      {"long-run", [] { start_up(), take_steps(6000); }},
      {"two-graphs", replay_two_graphs},
      {"on-request", work_on_request},
      {"nothing", [] { usleep(100000), exit(0); }},
      {"few-steps", [] { take_steps(100); }},
      {"occupancy", fill_multiprocessors},
      {"counters", long_and_short_kernels},
      {"phases", phases_and_fault},
  };
  modes.at(arguments[1])();
  CHECK(cuCtxSynchronize());
}
