// The part of driver_double.cpp that stands in for PM sampling. The tensor cores are always 80% busy, and
// the memory 30%. With DOUBLE_REFUSES_COUNTERS set, the user may not profile.
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

namespace {

struct Samples {
  uint64_t first_ns, count;
};
uint64_t interval_ns, decoded_until_ns;
size_t most_samples;
auto *const host = (CUpti_Profiler_Host_Object *)0x3000;
auto *const sampler = (CUpti_PmSampling_Object *)0x4000;

}  // namespace

#define STANDS_IN(name, type, ...) \
  CUptiResult name(type *it) { \
    return it->structSize == type##_STRUCT_SIZE && !it->pPriv && (__VA_ARGS__) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER; \
  }
#define ON_HOST(name, ...) STANDS_IN(cuptiProfilerHost##name, CUpti_Profiler_Host_##name##_Params, __VA_ARGS__)
#define ON_DEVICE(name, ...) STANDS_IN(cuptiPmSampling##name, CUpti_PmSampling_##name##_Params, __VA_ARGS__)

static bool evaluate(CUpti_Profiler_Host_EvaluateToGpuValues_Params *it) {
  for (size_t index = 0; index < it->numMetrics; index++)
    it->pMetricValues[index] = strstr(it->ppMetricNames[index], "tensor") ? 80 : 15;
  return it->pHostObject == host && it->rangeIndex < ((Samples *)it->pCounterDataImage)->count;
}

static bool decode(Samples *image) {
  uint64_t count = (read_clock() - decoded_until_ns) / interval_ns;
  bool was_reset = image->count == 0;
  *image = {decoded_until_ns, std::min(count, most_samples)};
  decoded_until_ns += count * interval_ns;
  return was_reset;
}

STANDS_IN(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params, !(has_refused_counters = getenv("DOUBLE_REFUSES_COUNTERS")))
STANDS_IN(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params, it->pChipName = "GH100", it->deviceIndex == 0)
ON_HOST(Initialize, it->pHostObject = host, it->profilerType == CUPTI_PROFILER_TYPE_PM_SAMPLING && *it->pChipName == 'G' &&
                                                *it->pCounterAvailabilityImage == 7)
ON_HOST(ConfigAddMetrics, it->pHostObject == host && strstr(it->ppMetricNames[it->numMetrics - 1], "dram"))
ON_HOST(GetConfigImageSize, it->configImageSize = 9)
ON_HOST(GetConfigImage, it->pConfigImage[it->configImageSize - 1] = 5)
ON_HOST(EvaluateToGpuValues, evaluate(it))
ON_DEVICE(GetCounterAvailability, it->pCounterAvailabilityImage ? *it->pCounterAvailabilityImage = 7 : it->counterAvailabilityImageSize = 1)
ON_DEVICE(Enable, it->pPmSamplingObject = sampler)
ON_DEVICE(SetConfig, interval_ns = it->samplingInterval, it->pConfig[8] == 5 && it->hardwareBufferSize > 1 << 20 &&
                                                             it->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL)
ON_DEVICE(GetCounterDataSize, most_samples = it->maxSamples, it->counterDataSize = sizeof(Samples))
STANDS_IN(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params,
          memset(it->pCounterData, 0, it->counterDataSize))
ON_DEVICE(Start, decoded_until_ns = read_clock(), is_sampling = true)
ON_DEVICE(DecodeData, it->pPmSamplingObject == sampler && decode((Samples *)it->pCounterDataImage))
ON_DEVICE(GetCounterDataInfo, it->numCompletedSamples = ((Samples *)it->pCounterDataImage)->count, true)
STANDS_IN(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params,
          it->startTimestamp = ((Samples *)it->pCounterDataImage)->first_ns + it->sampleIndex * interval_ns,
          it->endTimestamp = it->startTimestamp + interval_ns)
ON_DEVICE(Stop, is_sampling.exchange(false))
ON_DEVICE(Disable, it->pPmSamplingObject == sampler && puts("counters released") >= 0)
