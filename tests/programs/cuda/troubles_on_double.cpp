// troubles_on_double MODE: faults, hangs and failed allocations on driver_double.cpp. The modes are listed
// in `main`. A launch's first argument is its turn.
#include <unistd.h>

#include <map>
#include <string>
#include <thread>

#include "common.h"
#include "driver_double.h"

static CUfunction function;
static CUdeviceptr memory;
static float turn;
static void *values[] = {&turn, &memory};

static CUresult launch(unsigned blocks, uintptr_t stream = 0) {
  turn++;
  return cuLaunchKernel(function, blocks, 1, 1, 1, 1, 1, 0, (CUstream)stream, values, nullptr);  // the launch
}

static void launch_many(int count, uintptr_t stream = 0) {
  while (count--) CHECK(launch(1, stream));
}

// More launches than there are spare marks, on each of the streams in turn.
static void warm_up(int streams) {
  for (int number = 0; number < 3000; number++) CHECK(launch(1, 0x10 * (number % streams)));
}

// Turn 3006 is the odd one.
static void queue_around(unsigned blocks) {
  warm_up(1), launch_many(5);
  CHECK(launch(blocks));
  launch_many(100);
}

static void in_streams() {
  warm_up(3);
  CHECK(launch(RUINING_BLOCKS, 0x10));
  for (int round = 0; round < 40; round++) launch_many(1, 0x10), launch_many(1, 0x20);
  CUevent event;
  CHECK(cuEventCreate(&event, 0) || cuEventRecord(event, (CUstream)0x10) || cuStreamWaitEvent((CUstream)0x30, event, 0));
  launch_many(20, 0x30);
}

// As PyTorch's backward pass does, a second thread goes on with the stream.
static void in_threads() {
  warm_up(1);
  std::thread([] { launch_many(40), launch(RUINING_BLOCKS), launch_many(40); }).join();
}

// The third node of five faults, in the first of the last three replays.
static void in_graph() {
  CUgraphExec graphs[2];
  for (unsigned blocks : {1u, RUINING_BLOCKS}) {
    CUgraph source;
    size_t count;
    CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_many(2), launch(blocks), launch_many(2);
    CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &source) || cuGraphInstantiateWithFlags(&graphs[blocks != 1], source, 0));
    CHECK(cuGraphGetNodes(source, nullptr, &count) || count != 5);
  }
  for (int replay = 0; replay < 7; replay++) CHECK(cuGraphLaunch(graphs[replay >= 4], nullptr));
}

// As a server's loop: replays of four nodes, with a launch after each. Turn 3005 faults, in the 21st replay.
static void in_small_graphs() {
  warm_up(1);
  CUgraphExec graphs[2];
  for (unsigned blocks : {1u, RUINING_BLOCKS}) {
    CUgraph source;
    CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(blocks), launch_many(3);
    CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &source) || cuGraphInstantiateWithFlags(&graphs[blocks != 1], source, 0));
  }
  for (int replay = 1; replay <= 40; replay++) CHECK(cuGraphLaunch(graphs[replay == 21], nullptr) || launch(1));
}

static void on_freed_memory() {
  CUdeviceptr kept = memory, freed;
  CHECK(cuMemAlloc(&freed, 4096) || cuMemFree(freed));
  warm_up(1), launch_many(2);
  memory = freed, launch(RUINING_BLOCKS), memory = kept;
  launch_many(20);
}

static void count_marks() {
  warm_up(1);
  int before = stream_writes();
  launch_many(1600);
  int between = stream_writes();
  CUlaunchAttribute dependent = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  dependent.value.programmaticStreamSerializationAllowed = 1;
  CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, nullptr, &dependent, 1};
  for (int number = 0; number < 100; number++) CHECK(cuLaunchKernelEx(&config, function, values, nullptr));
  printf("%d %d", between - before, stream_writes() - between);
}

static CUresult ask_too_much() {
  CUdeviceptr address;
  CHECK(cuMemAlloc(&address, 900 << 20) || cuMemFree(address));
  for (int number = 0; number < 3; number++) CHECK(cuMemAlloc(&address, 100 << 20));  // holds most
  launch_many(3);
  return cuMemAlloc(&address, 2 * MOST_BYTES);  // asks too much
}

int main(int, char **arguments) {
  CHECK(cuInit(0) || cuModuleGetFunction(&function, nullptr, "_Z4stepfPf"));
  CHECK(cuMemAlloc(&memory, 1 << 20));
  const std::map<std::string, void (*)()> modes = {
      {"healthy", [] { queue_around(1); }},
      {"early", [] { launch_many(5), launch(RUINING_BLOCKS), launch_many(100); }},
      {"late", [] { queue_around(RUINING_BLOCKS); }},
      {"abort-at-launch", [] { queue_around(RUINING_BLOCKS), notice_ruin(), launch(1), abort(); }},
      {"abort-at-allocation", [] { queue_around(RUINING_BLOCKS), notice_ruin(), cuMemAlloc(&memory, 1), abort(); }},
      {"endless", [] { alarm(150), queue_around(ENDLESS_BLOCKS); }},
      {"streams", in_streams},
      {"threads", in_threads},
      {"graph", in_graph},
      {"small-graphs", in_small_graphs},
      {"freed", on_freed_memory},
      // Each takes 4 s, and starts at once.
      {"overlap", [] { launch(4000000), launch(4000000), launch(4000000); }},
      {"count-marks", count_marks},
      {"out-of-memory", [] { CHECK(ask_too_much()); }},
      {"does-without", [] { ask_too_much(); }},
      {"launches-on", [] { ask_too_much(), launch_many(1), cuCtxSynchronize(), exit(1); }},
      {"takes-less", [] { ask_too_much(), cuMemAlloc(&memory, 1), cuCtxSynchronize(), exit(1); }},
  };
  modes.at(arguments[1])();
  CHECK(cuCtxSynchronize());
}
