// A stream and a byte of device memory, for tests on a GPU or on the stand-in runtime.
#pragma once

#include <gtest/gtest.h>

#include <atomic>

#include "helpers/temp_dir.hpp"
#include "stepwatch/cuda.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  detail::check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

class CudaRig : public testing::Test {
 protected:
  void SetUp() override {
    stream = new_stream();
    void* memory = nullptr;
    ASSERT_EQ(cudaMalloc(&memory, 8), cudaSuccess);
    cell = static_cast<std::uint8_t*>(memory);
  }
  void TearDown() override {
    release_stream();
    cudaFree(cell);
    cudaStreamDestroy(stream);
  }

  // Nothing queued after this runs until `release_stream`.
  void hold_stream() {
    const auto wait = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); };
    ASSERT_EQ(cudaLaunchHostFunc(stream, wait, &open), cudaSuccess);
  }
  void release_stream() {
    open = true;
    open.notify_all();
  }

  cudaStream_t stream = nullptr;
  std::uint8_t* cell = nullptr;
  std::atomic<bool> open = false;
  TempDir dir;
};

}  // namespace stepwatch::test
