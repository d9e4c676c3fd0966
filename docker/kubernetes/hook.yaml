# What `launchtrace install /launchtrace --spool-dir /run/launchtrace/spools --timing sampled` prints.
# For HIP in an image that has rocprofiler-sdk, add ROCP_TOOL_LIBRARIES with the library. Without the SDK it aborts the program.
apiVersion: v1
kind: ConfigMap
metadata:
  name: launchtrace-hook
data:
  OPENCL_LAYERS: /launchtrace/liblaunchtrace.so
  OMP_TOOL_LIBRARIES: /launchtrace/liblaunchtrace.so
  CUDA_INJECTION64_PATH: /launchtrace/liblaunchtrace.so
  NCCL_PROFILER_PLUGIN: /launchtrace/liblaunchtrace.so
  NVTX_INJECTION64_PATH: /launchtrace/liblaunchtrace.so
  XPTI_TRACE_ENABLE: "1"
  XPTI_FRAMEWORK_DISPATCHER: libxptifw.so
  XPTI_SUBSCRIBERS: /launchtrace/liblaunchtrace.so
  UR_ENABLE_LAYERS: UR_LAYER_TRACING
  XDG_DATA_DIRS: /launchtrace:/usr/local/share:/usr/share
  ZE_ENABLE_TRACING_LAYER: "1"
  LAUNCHTRACE_LIBRARY: /launchtrace/liblaunchtrace.so
  LAUNCHTRACE_SPOOL_DIR: /run/launchtrace/spools
  LAUNCHTRACE_TIMING: sampled
