#include <gtest/gtest.h>

#include <random>

#include "metrics/figures.hpp"
#include "stepwatch/flops.hpp"

namespace stepwatch::detail {

TEST(Sum, StaysAccurateOverAHundredMillionTerms) {
  constexpr double term = 0.1;
  constexpr int count = 100'000'000;
  Sum sum;
  for (int i = 0; i < count; ++i) sum.add(term);
  EXPECT_NEAR(sum.value() / (term * count), 1, 1e-15);
}

TEST(JobSums, GivesTheSameFiguresHoweverEntriesFallToRanks) {
  Vocabulary names;
  const std::uint32_t peak = names.keys.intern("peak", Reduce::max);
  const std::uint32_t mean = names.keys.intern("mean");
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    std::vector<Summary> ranks(1 + random() % 9);
    std::int64_t weighted = 0;
    std::int64_t tokens = 0;
    std::int64_t highest = 0;
    for (int entry = 0; entry < 40; ++entry) {
      const auto value = static_cast<std::int64_t>(random() % 1000);
      const auto weight = static_cast<std::int64_t>(1 + random() % 1000);
      const std::array items = {Item::of(key::loss, value), Item::of(key::tokens, weight),
                                Item::of(mean, value), Item::of(peak, value)};
      ranks[random() % ranks.size()].sums.add(items, 1, &names.keys);
      weighted += value * weight;
      tokens += weight;
      highest = std::max(highest, value);
    }
    std::vector<const Summary*> group;
    group.reserve(ranks.size());
    for (const Summary& rank : ranks) group.push_back(&rank);
    const Job job{.world_size = static_cast<int>(ranks.size())};
    const Record record = global_record({group}, job_sums({group}, job, {}), job, names);
    ASSERT_EQ(record.at("loss/global"),
              static_cast<double>(weighted) / static_cast<double>(tokens));
    ASSERT_EQ(record.at("mean/global"), record.at("loss/global"));
    ASSERT_EQ(record.at("peak/global"), highest);
    ASSERT_EQ(record.find("tokens/global"), Number(tokens));
  }
}

TEST(PeakFlops, MatchesWholeWordsInAnyCase) {
  for (const auto& [name, tflops] : {std::pair{"NVIDIA A100-SXM4-80GB", 312.0},
                                     {"NVIDIA H100 PCIe", 756},
                                     {"nvidia h100 nvl", 835},
                                     {"NVIDIA H20-3e", 148},
                                     {"NVIDIA H200", 989},
                                     {"NVIDIA GH200 480GB", 989},
                                     {"NVIDIA GB200", 2500},
                                     {"NVIDIA B300 SXM6 AC", 2250},
                                     {"NVIDIA A10", 125},
                                     {"NVIDIA L4", 121},
                                     {"NVIDIA L40", 181},
                                     {"Tesla V100-PCIE-32GB", 112},
                                     {"Tesla T4", 65},
                                     {"NVIDIA GeForce RTX 4090", 165.2},
                                     {"TPU v5 lite", 197},
                                     {"TPU v5", 459},
                                     {"TPU7x", 1153.5},
                                     {"AMD Instinct MI300X", 1307.4}}) {
    EXPECT_EQ(peak_flops(name), tflops * 1e12) << name;
  }
}

TEST(PeakFlops, KnowsNoneForACardThatIsOnlyNamedLikeAnother) {
  for (const char* name : {"NVIDIA RTX A1000", "NVIDIA A10G", "NVIDIA GeForce RTX 4090 Laptop GPU",
                           "NVIDIA GeForce RTX 3090 Ti", "NVIDIA GeForce RTX 4090 D", "cpu", ""}) {
    EXPECT_FALSE(peak_flops(name)) << name;
  }
}

TEST(PeakFlops, KnowsNoneForASliceOfACard) {
  for (const char* name :
       {"NVIDIA A100-SXM4-40GB MIG 1g.5gb", "NVIDIA H100-1-10C", "GRID A100-4C", "NVIDIA A10-24Q",
        "NVIDIA L40S-2B", "GRID T4-8A", "NVIDIA A30-1-6CME", "NVIDIA A40-8Q "}) {
    EXPECT_FALSE(peak_flops(name)) << name;
  }
}

TEST(TransformerFlops, CountsParametersAndAttention) {
  EXPECT_EQ(transformer_flops_per_token(124'000'000, 12, 768, 1024), 744'000'000 + 113'246'208);
  EXPECT_THROW(transformer_flops_per_token(-1, 1, 1, 1), std::invalid_argument);
}

}  // namespace stepwatch::detail
