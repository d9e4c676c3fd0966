// What a program can make driver_double.cpp do, beyond the driver's own calls.
#include <cuda.h>

#include <map>

// A kernel with this many blocks faults.
constexpr unsigned FAULTING_BLOCKS = 666;

// A kernel with this many stops its stream for good, and waits for the context then give an illegal address.
constexpr unsigned RUINING_BLOCKS = 667;
// One with this many never ends, and neither does a wait for the context.
constexpr unsigned ENDLESS_BLOCKS = 668;
// The launch of one with this many takes a while.
constexpr unsigned SLOW_BLOCKS = 333;
// CUPTI never gets the end of one with this many, and so withholds its buffers until a flush is forced.
constexpr unsigned PERSISTENT_BLOCKS = 669;
// A larger allocation fails.
constexpr size_t MOST_BYTES = 1 << 30;

// What the driver says of its device, and of the kernels that it is asked about from now on.
void set_device_attributes(std::map<CUdevice_attribute, int> attributes);
void set_kernel_registers(int count);

// Whether CUPTI has been asked for kernels' records.
bool is_timing();
bool is_withholding_records();
// Whether PM sampling has been started or refused.
bool has_answered_for_counters();
// From now on launches and allocations give the error of a ruined context, as a wait has.
void notice_ruin();
// How many values streams have been asked to write.
int stream_writes();
// The body runs three times in each replay.
void add_while_node(CUgraph graph, CUgraph body);
// From now on cuEventQuery never returns.
void hang_event_queries();
bool has_hung_query();
