// Optional: values that are computed on a CUDA stream. Link the CUDA runtime to use it.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "stepwatch/detail/device.hpp"

namespace stepwatch {
namespace detail {

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

class CudaDevice final : public Device {
 public:
  using Reader = Number (*)(const void* cell);

  CudaDevice() {
    check_cuda(cudaGetDevice(&device_));
    // All at once: allocating pinned memory later could wait for the device.
    check_cuda(cudaHostAlloc(&cells_, DeviceQueue::max_slots * cell_bytes, cudaHostAllocDefault));
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override {
    for (const Entry& entry : entries_) {
      if (entry.event != nullptr) cudaEventDestroy(entry.event);
    }
    cudaFreeHost(cells_);
  }

  void record(std::size_t slot, cudaStream_t stream, const void* source, std::size_t bytes,
              Reader reader) {
    Entry& entry = entries_[slot];
    if (entry.event == nullptr) create(entry.event);
    entry.reader = reader;
    if (bytes > 0)
      check_cuda(cudaMemcpyAsync(cell(slot), source, bytes, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaEventRecord(entry.event, stream));
  }

  bool done(std::size_t slot) override {
    // Without this, a new thread would open a context on device 0.
    check_cuda(cudaSetDevice(device_));
    const cudaError_t status = cudaEventQuery(entries_[slot].event);
    if (status != cudaErrorNotReady) check_cuda(status);
    return status == cudaSuccess;
  }
  double elapsed_ms(std::size_t from, std::size_t to) override {
    float elapsed = 0;
    check_cuda(cudaEventElapsedTime(&elapsed, entries_[from].event, entries_[to].event));
    return elapsed;
  }
  Number read(std::size_t slot, std::size_t /*index*/) override {
    if (entries_[slot].reader == nullptr)
      throw std::logic_error("a mark has no value; pass it as wait");
    return entries_[slot].reader(cell(slot));
  }

 private:
  static constexpr std::size_t cell_bytes = 8;
  struct Entry {
    cudaEvent_t event = nullptr;
    Reader reader = nullptr;
  };

  // An event belongs to the current device, which the caller may have changed since.
  void create(cudaEvent_t& event) const {
    int current = device_;
    check_cuda(cudaGetDevice(&current));
    if (current != device_) check_cuda(cudaSetDevice(device_));
    const cudaError_t status = cudaEventCreateWithFlags(&event, cudaEventBlockingSync);
    if (current != device_) check_cuda(cudaSetDevice(current));
    check_cuda(status);
  }

  void* cell(std::size_t slot) const { return static_cast<char*>(cells_) + slot * cell_bytes; }

  int device_ = 0;
  void* cells_ = nullptr;
  std::array<Entry, DeviceQueue::max_slots> entries_{};
};

}  // namespace detail

/// Turns the work queued on a stream into pending values, without ever waiting for it. Make it
/// while the stream's device is current, and keep it for the whole run: making and destroying it
/// may wait for the device.
class CudaStream {
 public:
  explicit CudaStream(cudaStream_t stream) : stream_(stream) {}

  /// The number in device memory as the work queued so far leaves it. Later work may overwrite
  /// it. Throws std::logic_error while the stream is being captured into a graph.
  template <class T>
    requires(std::is_arithmetic_v<T> && sizeof(T) <= 8)
  std::shared_ptr<Pending> value(const T* on_device) {
    if (capturing()) throw std::logic_error("a value cannot be taken during graph capture");
    return record(on_device, sizeof(T), [](const void* cell) {
      using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
      return Number(static_cast<Wide>(*static_cast<const T*>(cell)));
    });
  }
  /// The end of the work queued so far, for `Values::wait`. Null during graph capture.
  std::shared_ptr<Pending> mark() { return capturing() ? nullptr : record(nullptr, 0, nullptr); }
  /// For `Options::fence`.
  std::function<std::shared_ptr<Pending>()> fence() const {
    return [copy = *this]() mutable { return copy.mark(); };
  }

 private:
  bool capturing() const {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    detail::check_cuda(cudaStreamIsCapturing(stream_, &status));
    return status != cudaStreamCaptureStatusNone;
  }
  std::shared_ptr<Pending> record(const void* source, std::size_t bytes,
                                  detail::CudaDevice::Reader reader) {
    auto slot = queue_->acquire();
    device_->record(slot->number(), stream_, source, bytes, reader);
    return slot;
  }

  cudaStream_t stream_;
  std::shared_ptr<detail::CudaDevice> device_ = std::make_shared<detail::CudaDevice>();
  std::shared_ptr<detail::DeviceQueue> queue_ = std::make_shared<detail::DeviceQueue>(device_);
};

}  // namespace stepwatch
