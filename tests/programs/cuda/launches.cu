// Launches in every way there is. Each launch adds its own number to a sum, which is printed.
#include <nvtx3/nvToolsExt.h>

#include <string>
#include <thread>

#include "common.h"

struct Views {
  int count;
  int *first, *second;
};

__device__ void add_once(int *sum, int way) {
  if (!(threadIdx.x | threadIdx.y | threadIdx.z | blockIdx.x | blockIdx.y | blockIdx.z)) atomicAdd(sum, way);
}

__global__ void add(int way, int *sum) { add_once(sum, way); }
__global__ void __cluster_dims__(4, 1, 1) clustered(int way, int *sum) { add_once(sum, way); }
__global__ void viewing(Views views) { *views.second = *views.first + views.count; }
__global__ void nothing() {}

// Loads, runs and unloads a kernel, so that the next one may get the same handle.
static void run_from_ptx(const std::string &name, const std::string &parameters, void **values) {
  std::string ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry " + name + "(" + parameters + "){ret;}";
  CUmodule module;
  CUfunction function;
  CHECK(cuModuleLoadData(&module, ptx.c_str()));
  CHECK(cuModuleGetFunction(&function, module, name.c_str()));
  CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, values, nullptr));
  CHECK(cudaDeviceSynchronize());
  CHECK(cuModuleUnload(module));
}

int main() {
  int *sum = device_ints(1), *other = device_ints(100), way;
  void *values[] = {&way, &sum};
  CUfunction function;
  CHECK(cudaGetFuncBySymbol(&function, (void *)add));
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));

  add<<<dim3(2, 3, 4), dim3(8, 4, 2), 512>>>(1, sum);
  way = 2;
  CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, values, nullptr));
  struct {
    int way;
    int *sum;
  } packed = {3, sum};
  size_t size = sizeof packed;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra));
  way = 4;
  CHECK(cudaLaunchCooperativeKernel((void *)add, 2, 32, values));
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config = {4, 32, 0, nullptr, &attribute, 1};
  CHECK(cudaLaunchKernelEx(&config, add, 5, sum));
  clustered<<<8, 32>>>(6, sum);
  for (int own : {7, 8}) std::thread([=] { add<<<1, 1, 0, cudaStreamPerThread>>>(own, sum); }).join();

  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
  nvtxRangePushA("outer");
  add<<<1, 1>>>(9, sum);
  CHECK(cudaEventRecord(event));
  CHECK(cudaStreamWaitEvent(stream, event));
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  range.message.registered = nvtxDomainRegisterStringW(domain, L"inner");
  nvtxDomainRangePushEx(domain, &range);
  add<<<1, 1, 0, stream>>>(10, sum);
  nvtxDomainRangePop(domain);
  nvtxRangePop();

  add<<<1, 1, 1 << 20>>>(11, sum);
  way = 11;
  cudaError_t refusal = cudaGetLastError();
  viewing<<<1, 1>>>({3, sum, other + 10});
  nothing<<<1, 1>>>();
  run_from_ptx("earlier", ".param .u32 a, .param .u64 b", values);
  run_from_ptx("later", ".param .u32 a", values);
  printf("sum=%d refusal=%d\n", first_of(sum), refusal);
}
