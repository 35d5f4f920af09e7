// The CUDA header on a real GPU. Without one these tests are compiled and skipped.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "helpers/temp_dir.hpp"
#include "stepwatch/cuda.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) GTEST_SKIP() << "needs a GPU";
    ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
    void* memory = nullptr;
    ASSERT_EQ(cudaMalloc(&memory, 1), cudaSuccess);
    cell = static_cast<std::uint8_t*>(memory);
  }
  void TearDown() override {
    if (stream == nullptr) return;
    cudaFree(cell);
    cudaStreamDestroy(stream);
  }

  // Nothing queued after this runs until `open` is set.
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

TEST_F(OnGpu, ValuesAreThoseAtTheCallAndTheHostNeverWaits) {
  CudaStream values(stream);
  stepwatch::Run run({.dir = dir.path(), .sinks = {}, .fence = values.fence()});
  hold_stream();
  for (int step = 1; step <= 3; ++step) {
    const Phase fetch = run.phase("data");
    EXPECT_EQ(cudaMemsetAsync(cell, step, 1, stream), cudaSuccess);
    run.step({.loss = values.value(cell)});
  }
  EXPECT_TRUE(run.history("step").empty());
  release_stream();
  run.close();
  EXPECT_EQ(run.last()->at("loss/global"), 2);
  EXPECT_EQ(run.last()->at("data_stall_s/global"), 0);
}

TEST_F(OnGpu, PollingDoesNotBreakACaptureWhichRefusesValues) {
  CudaStream values(stream);
  stepwatch::Run run({.dir = dir.path(), .sinks = {}});
  cudaStream_t captured = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking), cudaSuccess);
  CudaStream captured_values(captured);
  hold_stream();
  run.step({.wait = values.mark()});
  EXPECT_EQ(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal), cudaSuccess);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_THROW(captured_values.value(cell), std::logic_error);
  EXPECT_EQ(captured_values.mark(), nullptr);
  EXPECT_EQ(cudaStreamEndCapture(captured, &graph), cudaSuccess);
  release_stream();
  cudaGraphDestroy(graph);
  cudaStreamDestroy(captured);
}

}  // namespace stepwatch::test
