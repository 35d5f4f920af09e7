// The CUDA header, on a GPU or on the stand-in runtime.
#include "cuda_rig.hpp"
#include "helpers/rig.hpp"

namespace stepwatch::test {

using CudaValues = CudaRig;

TEST_F(CudaValues, AreThoseAtTheCallAndTheHostNeverWaits) {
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

TEST_F(CudaValues, KeepTheirTypes) {
  CudaStream values(stream);
  const auto given = [&]<class T>(T number) {
    EXPECT_EQ(cudaMemcpyAsync(cell, &number, sizeof number, cudaMemcpyHostToDevice, stream),
              cudaSuccess);
    const auto pending = values.value(reinterpret_cast<const T*>(cell));
    EXPECT_TRUE(eventually([&] { return pending->ready(); }));
    return pending->value(0);
  };
  EXPECT_EQ(given(std::int64_t{1} << 60), Number(std::int64_t{1} << 60));
  EXPECT_EQ(given(std::int16_t{-3}), Number(std::int64_t{-3}));
  EXPECT_EQ(given(0.25F), Number(0.25));
  EXPECT_EQ(given(0.1), Number(0.1));
}

// Counts the completion thread's polls.
class Counted final : public Pending {
 public:
  explicit Counted(std::shared_ptr<Pending> inner) : inner_(std::move(inner)) {}
  bool ready() override {
    ++polls;
    return inner_->ready();
  }
  Number value(std::size_t index) override { return inner_->value(index); }
  std::atomic<int> polls = 0;

 private:
  std::shared_ptr<Pending> inner_;
};

TEST_F(CudaValues, ArePolledForDuringACaptureWhichRefusesNewOnes) {
  cudaStream_t captured = new_stream();
  cudaGraph_t graph = nullptr;
  CudaStream values(stream);
  CudaStream captured_values(captured);
  stepwatch::Run run({.dir = dir.path(), .sinks = {}});
  hold_stream();
  const auto mark = std::make_shared<Counted>(values.mark());
  run.step({.wait = mark});
  EXPECT_EQ(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal), cudaSuccess);
  const int polls = mark->polls;
  EXPECT_TRUE(eventually([&] { return mark->polls >= polls + 2; }));
  EXPECT_THROW(captured_values.value(cell), std::logic_error);
  EXPECT_EQ(captured_values.mark(), nullptr);
  EXPECT_EQ(cudaStreamEndCapture(captured, &graph), cudaSuccess);
  release_stream();
  cudaGraphDestroy(graph);
  cudaStreamDestroy(captured);
}

}  // namespace stepwatch::test
