// Optional: values that are computed on a CUDA stream. Link the CUDA runtime to use it.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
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
  // All is made at once, since allocating later could wait for the device.
  CudaDevice() {
    constexpr std::size_t bytes = DeviceQueue::max_cells * sizeof(Cell);
    check_cuda(cudaGetDevice(&device_));
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, bytes));
    cells_.reset(static_cast<Cell*>(memory));
    check_cuda(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault));
    host_cells_.reset(static_cast<Cell*>(memory));
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    stream_.reset(stream);
    download_event_ = new_event();
    for (std::size_t i = 0; i < DeviceQueue::prepared_events; ++i) events_[i] = new_event();
  }

  cudaStream_t own_stream() const { return stream_.get(); }
  void fill(std::size_t cell, const void* source, std::size_t bytes, cudaStream_t stream) {
    check_cuda(
        cudaMemcpyAsync(cells_.get() + cell, source, bytes, cudaMemcpyDeviceToDevice, stream));
  }
  void record(std::size_t event, cudaStream_t stream) {
    if (!events_[event]) events_[event] = new_event();
    check_cuda(cudaEventRecord(events_[event].get(), stream));
  }

  bool done(std::size_t event) override { return query(events_[event]); }
  double elapsed_ms(std::size_t from, std::size_t to) override {
    float elapsed = 0;
    check_cuda(cudaEventElapsedTime(&elapsed, events_[from].get(), events_[to].get()));
    return elapsed;
  }
  void start_download(std::size_t cells) override {
    enter();
    check_cuda(cudaMemcpyAsync(host_cells_.get(), cells_.get(), cells * sizeof(Cell),
                               cudaMemcpyDeviceToHost, stream_.get()));
    check_cuda(cudaEventRecord(download_event_.get(), stream_.get()));
  }
  const Cell* downloaded() override { return query(download_event_) ? host_cells_.get() : nullptr; }

 private:
  template <class T, auto destroy>
  struct Destroy {
    void operator()(T* handle) const { destroy(handle); }
  };
  template <class T, auto destroy>
  using Owned = std::unique_ptr<T, Destroy<T, destroy>>;
  using Event = Owned<CUevent_st, cudaEventDestroy>;

  // An event belongs to the current device, which the caller may have changed since.
  Event new_event() const {
    int current = device_;
    check_cuda(cudaGetDevice(&current));
    if (current != device_) check_cuda(cudaSetDevice(device_));
    cudaEvent_t handle = nullptr;
    const cudaError_t status = cudaEventCreateWithFlags(&handle, cudaEventDefault);
    Event event(handle);
    if (current != device_) check_cuda(cudaSetDevice(current));
    check_cuda(status);
    return event;
  }

  // A new thread would otherwise open a context on device 0, and in the default capture mode its
  // queries would break a graph capture on any other thread.
  void enter() const {
    check_cuda(cudaSetDevice(device_));
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    check_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
  }

  bool query(const Event& event) const {
    enter();
    const cudaError_t status = cudaEventQuery(event.get());
    if (status != cudaErrorNotReady) check_cuda(status);
    return status == cudaSuccess;
  }

  int device_ = 0;
  Owned<CUstream_st, cudaStreamDestroy> stream_;
  Owned<Cell, cudaFree> cells_;
  Owned<Cell, cudaFreeHost> host_cells_;
  Event download_event_;
  std::array<Event, DeviceQueue::max_events> events_{};
};

}  // namespace detail

/// Turns the work queued on a stream into pending values, without ever waiting for it. Make it
/// while the stream's device is current, and keep it for the whole run: making and destroying it
/// may wait for the device. If the device fails later, so do its values, and nothing is thrown.
class CudaStream {
 public:
  explicit CudaStream(cudaStream_t stream) : stream_(stream) {
    // An event on an idle stream is done at once, which ties the device's clock to the host's.
    const auto anchor = queue_->acquire({});
    device_->record(anchor->event(), device_->own_stream());
    anchor->submit();
  }

  /// The number in device memory as the work queued so far leaves it. Later work may overwrite
  /// it. Throws std::logic_error while the stream is being captured into a graph.
  template <class T>
    requires(std::is_arithmetic_v<T> && sizeof(T) <= 8)
  std::shared_ptr<Pending> value(const T* on_device) {
    if (capturing()) throw std::logic_error("a value cannot be taken during graph capture");
    const std::array<detail::CellReader, 1> readers = {detail::read_cell<T>};
    return record(readers, on_device, sizeof(T));
  }
  /// The end of the work queued so far, for `Values::wait`. Null during graph capture.
  std::shared_ptr<Pending> mark() { return capturing() ? nullptr : record({}, nullptr, 0); }
  /// For `Options::fence`.
  std::function<std::shared_ptr<Pending>()> fence() const {
    return [copy = *this]() mutable { return copy.mark(); };
  }

 private:
  // The default stream cannot be used while a stream that waits for it is captured.
  bool capturing() const {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    const cudaError_t error = cudaStreamIsCapturing(stream_, &status);
    return error == cudaErrorStreamCaptureImplicit ||
           (error == cudaSuccess && status != cudaStreamCaptureStatusNone);
  }
  std::shared_ptr<Pending> record(std::span<const detail::CellReader> readers, const void* source,
                                  std::size_t bytes) {
    auto slot = queue_->acquire(readers);
    if (slot->failed()) return slot;
    try {
      if (bytes > 0) device_->fill(slot->cell(0), source, bytes, stream_);
      device_->record(slot->event(), stream_);
      slot->submit();
    } catch (const std::runtime_error& error) {
      slot->fail(error.what());
    }
    return slot;
  }

  cudaStream_t stream_;
  std::shared_ptr<detail::CudaDevice> device_ = std::make_shared<detail::CudaDevice>();
  std::shared_ptr<detail::DeviceQueue> queue_ = std::make_shared<detail::DeviceQueue>(device_);
};

}  // namespace stepwatch
