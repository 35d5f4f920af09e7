// The stand-in has the hazards that other tests rely on it to show.
#include <thread>

#include "stand_in_rig.hpp"

namespace stepwatch::test {

class StandIn : public StandInRig {
 protected:
  void TearDown() override {
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
    StandInRig::TearDown();
  }
  cudaEvent_t record(cudaStream_t on) {
    cudaEvent_t& event = events_.emplace_back();
    EXPECT_EQ(cudaEventCreateWithFlags(&event, 0), cudaSuccess);
    EXPECT_EQ(cudaEventRecord(event, on), cudaSuccess);
    return event;
  }
  // What ending a capture says, after another thread in `mode` has queried an event.
  cudaError_t capture_with_query(cudaStreamCaptureMode capture_mode, cudaStreamCaptureMode mode) {
    cudaEvent_t event = record(stream);
    EXPECT_EQ(cudaStreamBeginCapture(stream, capture_mode), cudaSuccess);
    std::thread([&] {
      cudaThreadExchangeStreamCaptureMode(&mode);
      cudaEventQuery(event);
    }).join();
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &graph);
    cudaGraphDestroy(graph);
    return status;
  }

 private:
  std::vector<cudaEvent_t> events_;
};

TEST_F(StandIn, ASmallCopyToTheHostWaitsBehindALargeOneOnAnotherStream) {
  void* host = nullptr;
  ASSERT_EQ(cudaHostAlloc(&host, 8, 0), cudaSuccess);
  cudaStream_t other = new_stream();
  stand_in_set_copy_rate(100);
  stand_in_hold(other);
  cudaEvent_t start = record(other);
  EXPECT_EQ(cudaMemcpyAsync(host, cell, 8, cudaMemcpyDeviceToHost, other), cudaSuccess);
  EXPECT_EQ(cudaMemcpyAsync(host, cell, 1, cudaMemcpyDeviceToHost, stream), cudaSuccess);
  cudaEvent_t end = record(stream);
  EXPECT_EQ(cudaEventQuery(end), cudaErrorNotReady);
  stand_in_release();
  EXPECT_EQ(cudaEventSynchronize(end), cudaSuccess);
  float milliseconds = 0;
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaSuccess);
  EXPECT_FLOAT_EQ(milliseconds, 80 + 10);
  cudaFreeHost(host);
  cudaStreamDestroy(other);
}

TEST_F(StandIn, AQueryBreaksAnotherThreadsCaptureOnlyIfBothModesAreGlobal) {
  const auto global = cudaStreamCaptureModeGlobal;
  const auto relaxed = cudaStreamCaptureModeRelaxed;
  EXPECT_EQ(capture_with_query(global, global), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(capture_with_query(global, relaxed), cudaSuccess);
  EXPECT_EQ(capture_with_query(cudaStreamCaptureModeThreadLocal, global), cudaSuccess);
  stand_in_ignore_relaxed_mode(true);
  EXPECT_EQ(capture_with_query(global, relaxed), cudaErrorStreamCaptureInvalidated);
}

TEST_F(StandIn, TheDefaultStreamWaitsOnlyForStreamsThatWereMadeToBlock) {
  cudaStream_t blocking = nullptr;
  ASSERT_EQ(cudaStreamCreate(&blocking), cudaSuccess);
  stand_in_hold(stream);
  EXPECT_EQ(cudaEventQuery(record(nullptr)), cudaSuccess);
  stand_in_hold(blocking);
  EXPECT_EQ(cudaEventQuery(record(nullptr)), cudaErrorNotReady);
  cudaStreamDestroy(blocking);
}

}  // namespace stepwatch::test
