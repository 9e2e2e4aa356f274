// The driver. MOCK_CUDA_GPUS lists each GPU's capability, as in "90 80", and MOCK_CUDA_BYTES limits their memory.
// MOCK_CUDA_SHARED_BYTES lowers the shared memory that they report.
// MOCK_CUDA_VERSION is as in 12080 for 12.8.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <regex>
#include <set>
#include <sstream>

#include "mock.h"

struct CUctx_st {
  int number, capability;
  CUstream legacy;
  std::vector<CUstream> streams;
};

struct CUstream_st {
  CUcontext context;
  std::deque<std::function<void()>> waiting;
  size_t given = 0;

  void add(std::function<void()> command) { waiting.push_back(std::move(command)), ++given; }
  bool has_run(size_t count) const { return given - waiting.size() >= count; }
  void run_until(size_t count) {
    for (; !has_run(count); waiting.pop_front()) waiting.front()();
  }
};

struct CUevent_st {
  CUcontext context;
  bool has_time;
  CUstream stream = nullptr;
  size_t place = 0;
};

struct CUmod_st {
  CUcontext context;
  void* library;
};

struct CUfunc_st {
  CUmodule module;
  const mock::Entry* entry;
  unsigned shared_limit = 48 << 10;
};

/// A launch with a copy of its parameters.
struct CUgraphNode_st {
  CUfunction function;
  unsigned blocks, threads, shared_bytes;
  std::vector<std::vector<char>> parameters;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  CUgraph graph;
  std::deque<CUgraphNode_st> nodes;
};

namespace {

struct Allocation {
  CUcontext context;
  size_t bytes;
  char* pages;
  size_t page_bytes;
};

// Never destroyed, since a program may call the driver as it exits.
auto& mutex = *new std::recursive_mutex;
auto& calls = *new std::map<std::string, long>;
auto& gpus = *new std::vector<CUcontext>;
auto& allocations = *new std::map<CUdeviceptr, Allocation>;
auto& alive = *new std::set<const void*>;
bool is_initialized = false;
void (*before_waiting)() = nullptr;
const pid_t first_process = getpid();
struct {
  CUcontext items[8];
  int depth;
} thread_local stack;

#define ENTER                                                       \
  if (getpid() != first_process) return CUDA_ERROR_NOT_INITIALIZED; \
  const std::lock_guard guard(mutex);                               \
  ++calls[__func__];                                                \
  REQUIRE(is_initialized)
#define ENTER_CONTEXT \
  ENTER;              \
  REQUIRE(stack.depth > 0)

CUcontext current() { return stack.items[stack.depth - 1]; }

template <class T>
CUresult create(T** place, T object) {
  return alive.insert(*place = new T(std::move(object))), CUDA_SUCCESS;
}
/// The object stays, so that no other gets its address.
CUresult destroy(const void* object) { return REQUIRE(alive.erase(object) == 1), CUDA_SUCCESS; }

template <class T>
T* own(T* object) {
  REQUIRE(alive.contains(object) && object->context == current());
  return object;
}
CUstream resolve(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY ? current()->legacy : own(stream);
}

void protect(int access) {
  for (const auto& [address, memory] : allocations) mprotect(memory.pages, memory.page_bytes, access);
}

void finish_until(CUstream stream, size_t count) {
  if (stream->has_run(count)) return;
  protect(PROT_READ | PROT_WRITE);
  stream->run_until(count);
  protect(PROT_NONE);
}
void finish(CUstream stream) { finish_until(stream, stream->given); }

const Allocation* holder_of(CUdeviceptr address, size_t bytes) {
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const auto& [start, memory] = *std::prev(after);
  return address + bytes <= start + memory.bytes ? &memory : nullptr;
}

void* on_device(CUdeviceptr address, size_t bytes) {
  REQUIRE(bytes > 0 && holder_of(address, bytes) != nullptr && holder_of(address, bytes)->context == current());
  return reinterpret_cast<void*>(address);
}

CUresult copy(void* to, const void* from, size_t bytes, CUstream stream) {
  return resolve(stream)->add([=] { memcpy(to, from, bytes); }), CUDA_SUCCESS;
}

CUgraphNode_st capture(const CUDA_KERNEL_NODE_PARAMS& p) {
  REQUIRE(own(p.func->module) && p.kernelParams != nullptr && p.extra == nullptr);
  REQUIRE(p.gridDimX >= 1 && p.gridDimX <= 0x7fffffff && p.gridDimY == 1 && p.gridDimZ == 1);
  REQUIRE(p.blockDimX >= 1 && p.blockDimX <= 1024 && p.blockDimY == 1 && p.blockDimZ == 1);
  REQUIRE(p.blockDimX <= p.func->entry->most_threads && p.sharedMemBytes <= p.func->shared_limit);
  CUgraphNode_st node{p.func, p.gridDimX, p.blockDimX, p.sharedMemBytes, {}};
  size_t total = 0;
  for (size_t i = 0; const size_t size = p.func->entry->sizes[i]; ++i, total += size) {
    const auto* value = static_cast<const char*>(p.kernelParams[i]);
    node.parameters.emplace_back(value, value + size);
  }
  REQUIRE(total <= 32764);
  return node;
}

void launch(const CUgraphNode_st& node, CUstream stream) {
  resolve(stream)->add([node = node]() mutable {
    REQUIRE(alive.contains(node.function->module));
    std::vector<void*> parameters;
    for (std::vector<char>& value : node.parameters) parameters.push_back(value.data());
    mock::run_grid(*node.function->entry, parameters.data(), node.blocks, node.threads, node.shared_bytes);
  });
}

/// The sanitizers trap on a wide access that is not aligned, and on an index that overflows its type.
void* build(const std::string& source) {
  std::string entries;
  const std::regex head(R"(__launch_bounds__\((\d+).*\)\nvoid (\w+))");
  for (std::sregex_iterator found(source.begin(), source.end(), head), end; found != end; ++found)
    entries += found->format("mock::Entry entry_$2 = mock::describe<$2>($2, $1);\n");
  const std::string stem = MOCK_BUILD "/module" + std::to_string(std::hash<std::string>()(source));
  if (void* known = dlopen((stem + ".so").c_str(), RTLD_NOW)) return known;
  std::ofstream(stem + ".cc") << source << entries;
  const std::string command = MOCK_COMPILE
                              " -DMOCK_MODULE -w -ffp-contract=off -fno-strict-aliasing "
                              "-fsanitize=alignment,bounds,signed-integer-overflow -fsanitize-undefined-trap-on-error "
                              "-include '" MOCK_SOURCE "/instructions.h' '" +
                              stem + ".cc' '" MOCK_BUILD "/libcuda.so.1' -o '" + stem + ".so'";
  REQUIRE(system(command.c_str()) == 0);
  void* library = dlopen((stem + ".so").c_str(), RTLD_NOW);
  REQUIRE(library != nullptr);
  return library;
}

}  // namespace

// For the tests.
extern "C" long mock_calls(const char* function) {
  const std::lock_guard guard(mutex);
  return calls[function];
}
extern "C" long mock_objects() { return std::ssize(allocations) + std::ssize(alive); }
extern "C" void mock_before_waiting_for_context(void (*hook)()) { before_waiting = hook; }
extern "C" long mock_context_depth() { return stack.depth; }

CUresult cuGetErrorString(CUresult error, const char** text) {
  return *text = error == CUDA_ERROR_NO_BINARY_FOR_GPU ? "no kernel image is available" : "error", CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  const char* given = getenv("MOCK_CUDA_VERSION");
  return *version = given != nullptr ? std::stoi(given) : 13000, CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  const std::lock_guard guard(mutex);
  REQUIRE(flags == 0);
  std::istringstream list(is_initialized ? "" : getenv("MOCK_CUDA_GPUS"));
  for (int capability = 0; list >> capability;) {
    CUcontext gpu = gpus.emplace_back(new CUctx_st{static_cast<int>(gpus.size()), capability, nullptr, {}});
    gpu->streams = {gpu->legacy = new CUstream_st{gpu, {}}};
  }
  is_initialized = !gpus.empty();
  return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER;
  return *count = static_cast<int>(gpus.size()), CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int number) {
  ENTER;
  return *device = gpus.at(number)->number, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  ENTER;
  const int capability = gpus.at(device)->capability;
  const char* shared_bytes = getenv("MOCK_CUDA_SHARED_BYTES");
  const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_bytes ? atoi(shared_bytes) : mock::most_shared_bytes}};
  return *value = known.at(which), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER;
  return *context = gpus.at(device), CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER;
  REQUIRE(context != nullptr && stack.depth < std::ssize(stack.items));
  return stack.items[stack.depth++] = context, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ENTER_CONTEXT;
  return *context = stack.items[--stack.depth], CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  if (before_waiting != nullptr) before_waiting();
  ENTER_CONTEXT;
  return std::ranges::for_each(current()->streams, finish), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  ENTER_CONTEXT;
  const std::string text = static_cast<const char*>(image);
  std::string kind;
  int built_for = 0, built_by = 0, version = 0;
  std::istringstream(text) >> kind >> built_for >> built_by;
  cuDriverGetVersion(&version);
  if (built_by > version / 1000) return kind == "cubin" ? CUDA_ERROR_INVALID_IMAGE : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  const int here = current()->capability;
  if (built_for > here || (kind == "cubin" && built_for / 10 != here / 10)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  return create(module, {current(), build(text.substr(text.find('\n')))});
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER_CONTEXT;
  const auto* entry = static_cast<mock::Entry*>(dlsym(own(module)->library, ("entry_" + std::string(name)).c_str()));
  return entry == nullptr ? CUDA_ERROR_NOT_FOUND : (*function = new CUfunc_st{module, entry}, CUDA_SUCCESS);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  ENTER_CONTEXT;
  REQUIRE(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= int{mock::most_shared_bytes});
  return function->shared_limit = value, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
  ENTER_CONTEXT;
  launch(
      capture({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters, extra, {}, {}}),
      stream);
  return CUDA_SUCCESS;
}

/// An allocation is full of NaNs, and ends as close to a page that can't be touched as its alignment allows.
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  ENTER_CONTEXT;
  REQUIRE(bytes > 0);
  size_t used = bytes;
  for (const auto& [start, memory] : allocations) used += memory.bytes;
  if (used > std::stoul(getenv("MOCK_CUDA_BYTES"))) return CUDA_ERROR_OUT_OF_MEMORY;
  constexpr size_t page = 1 << 16, alignment = 256;
  const size_t page_bytes = (bytes + page - 1) / page * page;
  auto* pages =
      static_cast<char*>(mmap(nullptr, page_bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  *address = reinterpret_cast<CUdeviceptr>(pages) + (page_bytes - bytes) / alignment * alignment;
  memset(reinterpret_cast<void*>(*address), 0xff, bytes);
  mprotect(pages, page_bytes + page, PROT_NONE);
  return allocations[*address] = {current(), bytes, pages, page_bytes}, CUDA_SUCCESS;
}

/// Its addresses are never used again, so work that still needs it crashes.
CUresult cuMemFree(CUdeviceptr address) {
  ENTER_CONTEXT;
  REQUIRE(allocations.contains(address));
  madvise(allocations[address].pages, allocations[address].page_bytes, MADV_DONTNEED);
  return allocations.erase(address), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT;
  REQUIRE(holder_of(reinterpret_cast<CUdeviceptr>(from), 1) == nullptr);
  return copy(on_device(to, bytes), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT;
  REQUIRE(holder_of(reinterpret_cast<CUdeviceptr>(to), 1) == nullptr);
  return copy(to, on_device(from, bytes), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT;
  return copy(on_device(to, bytes), on_device(from, bytes), bytes, stream);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* which, void** places, CUdeviceptr address) {
  ENTER_CONTEXT;
  const Allocation* memory = holder_of(address, 1);
  const std::map<CUpointer_attribute, int> known = {
      {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory != nullptr ? CU_MEMORYTYPE_DEVICE : 0},
      {CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, memory != nullptr ? memory->context->number : 0}};
  for (unsigned i = 0; i < count; ++i) *static_cast<int*>(places[i]) = known.at(which[i]);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER_CONTEXT;
  REQUIRE(flags == CU_STREAM_NON_BLOCKING);
  create(stream, {current(), {}});
  return current()->streams.push_back(*stream), CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER_CONTEXT;
  return finish(resolve(stream)), CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER_CONTEXT;
  REQUIRE(flags == CU_EVENT_DEFAULT || flags == CU_EVENT_DISABLE_TIMING);
  return create(event, {current(), flags == CU_EVENT_DEFAULT});
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER_CONTEXT;
  own(event)->stream = resolve(stream);
  return event->place = event->stream->given, CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  ENTER_CONTEXT;
  REQUIRE(own(event)->stream != nullptr);
  return event->stream->has_run(event->place) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER_CONTEXT;
  REQUIRE(own(event)->stream != nullptr);
  return finish_until(event->stream, event->place), CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  ENTER_CONTEXT;
  REQUIRE(*mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  return *mode = CU_STREAM_CAPTURE_MODE_GLOBAL, CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER_CONTEXT;
  REQUIRE(flags == 0 && own(event)->stream != nullptr);
  return resolve(stream)->add([then = *event] { then.stream->run_until(then.place); }), CUDA_SUCCESS;
}

/// By its first name, which drivers before 12.8 have too. Each command takes a millisecond.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  ENTER_CONTEXT;
  REQUIRE(own(start)->has_time && own(end)->has_time && end->stream->has_run(end->place));
  return *milliseconds = static_cast<float>(end->place - start->place), CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  ENTER_CONTEXT;
  return REQUIRE(flags == 0), create(graph, {});
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* parameters) {
  ENTER_CONTEXT;
  // Nodes without a path between them could run in any order.
  REQUIRE(graph->nodes.empty() ? count == 0 : count == 1 && *after == &graph->nodes.back());
  return *node = &graph->nodes.emplace_back(capture(*parameters)), CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long flags) {
  ENTER_CONTEXT;
  return REQUIRE(flags == 0 && alive.contains(graph)), create(instance, {graph, graph->nodes});
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  ENTER_CONTEXT;
  REQUIRE(alive.contains(instance) && alive.contains(instance->graph));
  const auto& nodes = instance->graph->nodes;
  const auto found = std::ranges::find_if(nodes, [&](const CUgraphNode_st& known) { return &known == node; });
  return instance->nodes.at(found - nodes.begin()) = capture(*parameters), CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  ENTER_CONTEXT;
  REQUIRE(alive.contains(instance));
  for (const CUgraphNode_st& node : instance->nodes) launch(node, stream);
  return CUDA_SUCCESS;
}

#define DESTROYER(name, Handle)  \
  CUresult name(Handle object) { \
    ENTER_CONTEXT;               \
    return destroy(object);      \
  }
DESTROYER(cuModuleUnload, CUmodule)
DESTROYER(cuStreamDestroy, CUstream)
DESTROYER(cuEventDestroy, CUevent)
DESTROYER(cuGraphDestroy, CUgraph)
DESTROYER(cuGraphExecDestroy, CUgraphExec)
