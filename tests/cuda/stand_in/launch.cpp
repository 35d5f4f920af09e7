// The calls that nvcc's generated code makes to register and launch kernels.
//
// All of the registering family is replaced: the real runtime would misread a handle from this one.
#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <unordered_map>

#include "kernels.hpp"
#include "machine.hpp"

using namespace stand_in;

namespace {

struct Kernel {
  const char* symbol;
  // From its first launch on.
  std::string name{};
  Emulation emulation{};
};

struct Registry {
  std::mutex mutex;
  std::unordered_map<const void*, Kernel> kernels;
};

Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

const Kernel& kernel_of(const void* function) {
  const std::lock_guard lock(registry().mutex);
  Kernel& kernel = registry().kernels.try_emplace(function, "unregistered").first->second;
  if (kernel.name.empty()) {
    const std::unique_ptr<char, void (*)(void*)> plain(
        abi::__cxa_demangle(kernel.symbol, nullptr, nullptr, nullptr), std::free);
    kernel.name = plain ? plain.get() : kernel.symbol;
    kernel.emulation = find_emulation(kernel.name);
  }
  return kernel;
}

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};
thread_local Configuration pushed;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

void** __cudaRegisterFatBinary(void* /*binary*/) {
  static void* handle = nullptr;
  return &handle;
}
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}
void __cudaRegisterVar() {}

void __cudaRegisterFunction(void** /*handle*/, const void* function, char* /*on_device*/,
                            const char* symbol) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels.try_emplace(function, symbol);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes,
                                     cudaStream_t stream) {
  pushed = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                       cudaStream_t* stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared_bytes = pushed.shared_bytes;
  *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 /*block*/, void** arguments,
                             std::size_t /*shared_bytes*/, cudaStream_t stream) {
  const Kernel& kernel = kernel_of(function);
  Call call(__func__, stream, kernel.name);
  if (kernel.emulation) return call.enqueue(kernel.emulation({arguments, grid.x}));
  if (call.gpu.controls.skip_unknown_kernels) return call.enqueue({});
  std::fprintf(stderr, "The stand-in CUDA runtime cannot compute %s\n", kernel.name.c_str());
  return Call::result(cudaErrorNoKernelImageForDevice);
}

cudaError_t __cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(function, grid, block, arguments, shared_bytes, stream);
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
