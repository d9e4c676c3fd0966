// Makes an allocation of each kind, gives each to a kernel 16 bytes in, and moves data about.
#include "common.h"

__global__ void touch(char *memory) { *memory = 1; }

static void use(void *memory) { touch<<<1, 1>>>((char *)memory + 16); }

int main() {
  void *plain, *managed, *pinned, *pooled, *pitched, *registered = aligned_alloc(4096, 8192);
  size_t pitch, granularity;
  CHECK(cudaMalloc(&plain, 1000));
  CHECK(cudaMallocManaged(&managed, 2000));
  CHECK(cudaMallocHost(&pinned, 3000));
  CHECK(cudaMallocAsync(&pooled, 4000, nullptr));
  CHECK(cudaHostRegister(registered, 8192, cudaHostRegisterDefault));
  CHECK(cudaMallocPitch(&pitched, &pitch, 100, 7));

  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CHECK(cuMemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CUdeviceptr mapped;
  CHECK(cuMemAddressReserve(&mapped, 2 * granularity, 0, 0, 0));
  for (size_t offset : {size_t(0), granularity}) {
    CUmemGenericAllocationHandle physical;
    CHECK(cuMemCreate(&physical, granularity, &properties, 0));
    CHECK(cuMemMap(mapped + offset, granularity, 0, physical, 0));
  }
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK(cuMemSetAccess(mapped, 2 * granularity, &access, 1));
  for (void *memory : {plain, managed, pinned, pooled, registered, pitched, (void *)(mapped + granularity)}) use(memory);

  cudaArray_t array;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<char>();
  CHECK(cudaMallocArray(&array, &format, 32, 4));
  CHECK(cudaMemcpy(plain, pinned, 101, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpyAsync(pinned, plain, 102, cudaMemcpyDeviceToHost));
  CHECK(cudaMemcpyAsync(pooled, plain, 103, cudaMemcpyDeviceToDevice));
  CHECK(cudaMemsetAsync(plain, 0, 104));
  CHECK(cudaMemcpy2D(pitched, pitch, pinned, 15, 15, 7, cudaMemcpyHostToDevice));
  CHECK(cudaMemset2D(pitched, pitch, 0, 53, 2));
  CHECK(cudaMemcpy2DToArray(array, 0, 0, pinned, 27, 27, 4, cudaMemcpyHostToDevice));
  CHECK(cudaStreamSynchronize(nullptr));

  CHECK(cudaFreeArray(array));
  CHECK(cudaFree(plain));
  CHECK(cudaFreeHost(pinned));
  CHECK(cudaFreeAsync(pooled, nullptr));
  CHECK(cudaHostUnregister(registered));
  CHECK(cuMemUnmap(mapped, 2 * granularity));
  // This frees the rest.
  CHECK(cudaDeviceReset());
  CHECK(cudaMalloc(&plain, 5000));
  use(plain);
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaFree(plain));
  printf("%zu %zu\n", pitch * 7, granularity);
}
