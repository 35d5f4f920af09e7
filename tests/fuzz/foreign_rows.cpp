// Bytes below the first lines of each text format, which a fuzzer is slow to find by itself.
#include <array>
#include <string>

#include "foreign_checks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::array<std::string_view, 6> openings = {
      "step,time,loss,epoch,rank\n1,2024-01-02 03:04:05,2.5,0,0\n",
      "Step;Step time (ms);a\n1;1,5;1.234\n",
      "{\"step\":1,\"elapsed\":1}\n{\"step\":2,\"elapsed\":2}\n{\"step\":",
      "[{\"step\":1,\"a\":{\"b\":NaN}},{\"step\":",
      "[rank0] 10:00:00 epoch 1 step 5 loss 2 dt 3ms\n[rank0] 10:00:01 epoch 2 step ",
      "step:1 train_time:1ms\nstep:2 train_time:",
  };
  if (size == 0) return 0;
  std::string text(openings[data[0] % openings.size()]);
  text.append(reinterpret_cast<const char*>(data) + 1, size - 1);
  stepwatch::fuzz::check_foreign_log(text);
  return 0;
}
