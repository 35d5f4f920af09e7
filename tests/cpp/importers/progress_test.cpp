// Console output that counts batches and names no step.
#include <fmt/format.h>

#include "parsed.hpp"

namespace stepwatch::test {

TEST(Progress, BracketsCountOnThroughEpochsAndPassOverOtherCounters) {
  const Parsed parsed(
      "Epoch: [0][  1/300]\tTime 0.2 (0.2)\tLoss 5.0 (5.0)\n"
      "Epoch: [0][201/300]\tTime 0.3 (0.2)\tLoss 4.0 (4.5)\n"
      "Test: [ 1/300]\tTime 0.1 (0.1)\tLoss 9.0 (9.0)\n"
      "Saving [1/2] size 3\n"
      "Epoch: [1][  1/300]\tTime 0.1 (0.1)\tLoss 3.0 (3.0)\n");
  EXPECT_EQ(parsed.curves.at("Loss"), (Points{{1, 5}, {201, 4}, {301, 3}}));
  EXPECT_EQ(parsed.step_s(), (Points{{1, 0.2}, {201, 0.3}, {301, 0.1}}));
  EXPECT_TRUE(says(parsed.warnings, "steps are counted from 'n/300'"));
}

TEST(Progress, AResumedLogStartsAtItsEpoch) {
  const Parsed parsed("Epoch(train) [3][100/300] loss: 2\nEpoch(train) [3][200/300] loss: 1\n");
  EXPECT_EQ(parsed.curves, (Curves{{"loss", {{700, 2}, {800, 1}}}}));
}

TEST(Progress, TqdmGivesTheRateAndAnEpochsSummaryItsLastStep) {
  const std::string bar =
      "\r  0%|          | 0/2 [00:00<?, ?it/s]"
      "\r 50%|█████     | 1/2 [00:00<00:00,  2.00s/it]"
      "\r100%|██████████| 2/2 [00:00<00:00,  5.00it/s]\n";
  const Parsed parsed(bar + "Epoch 1 loss 3\n" + bar + "Epoch 2 loss 2\n");
  EXPECT_EQ(parsed.curves.at("loss"), (Points{{2, 3}, {4, 2}}));
  EXPECT_EQ(parsed.step_s(), (Points{{1, 2}, {2, 0.2}, {3, 2}, {4, 0.2}}));
}

TEST(Progress, ABarThatIsEmptiedBetweenEpochsIsNoRestart) {
  const Parsed parsed(
      "Epoch 0: 100%|██| 2/2 [00:00<00:00, 4.00batch/s, loss=3]\n"
      "100%|██| 2/2 [00:00<00:00, 9.00it/s]\n"
      "Epoch 0:   0%|  | 0/2 [00:00<?, ?it/s, loss=3]\n"
      "Epoch 1:  50%|█ | 1/2 [00:00<00:00, 2.00s/batch, loss=2]\n");
  EXPECT_EQ(parsed.curves.at("loss"), (Points{{2, 3}, {3, 2}}));
  EXPECT_EQ(parsed.step_s(), (Points{{2, 0.25}, {3, 2}}));
}

TEST(Progress, ValuesMayBeInTheLabelOrInADictBetweenBars) {
  const Parsed parsed(
      "Map: 10%|█| 1/10 [00:00<00:00]\nMap: 20%|█| 2/10 [00:00<00:00]\nMap: 30%|█| 3/10 "
      "[00:00<00:00]\n"
      "loss: 9.5:  25%|█| 1/4 [00:00<00:00, 4.00it/s]\n"
      "loss: 3.5:  25%|█| 1/4 [00:00<00:00, 4.00it/s]\n"
      " 50%|█| 2/4 [00:00<00:00, 4.00it/s]\n"
      "{'loss': '2.5', 'epoch': '0.5'}\n");
  EXPECT_EQ(parsed.curves.at("loss"), (Points{{1, 3.5}, {2, 2.5}}));
  EXPECT_FALSE(says(parsed.warnings, "second value"));
}

TEST(Progress, ABarThatEndsBeforeTheEpochsIsNotTheirs) {
  const Parsed parsed(
      " 50%|█| 1/2 [00:00<00:00, 4.00it/s]\n100%|█| 2/2 [00:00<00:00, 4.00it/s]\n"
      "epoch 1 loss 3\nepoch 2 loss 2\nepoch 3 loss 1\n");
  EXPECT_EQ(parsed.curves, (Curves{{"loss", {{1, 3}, {2, 2}, {3, 1}}}}));
}

TEST(Progress, KerasBarsInBothStyles) {
  for (const std::string bar : {" ━━━━━━━━ 5s", " [====>...] - 5s"}) {
    const std::string epoch =
        fmt::format("\r1/2{0} 20ms/step - loss: 3\r2/2{0} 10ms/step - loss: 2\n", bar);
    const Parsed parsed(fmt::format("Epoch 1/2\n{0}Epoch 2/2\n{0}", epoch));
    EXPECT_EQ(parsed.curves.at("loss"), (Points{{1, 3}, {2, 2}, {3, 3}, {4, 2}}));
    EXPECT_EQ(parsed.step_s(), (Points{{1, 0.02}, {2, 0.01}, {3, 0.02}, {4, 0.01}}));
    EXPECT_EQ(parsed.curves.size(), 2);
  }
}

TEST(Progress, ANamedStepOrAChosenKeyOutranksACounter) {
  EXPECT_EQ(Parsed("[1/9] step 10 loss 2\n[2/9] step 20 loss 1\n").curves.at("loss"),
            (Points{{10, 2}, {20, 1}}));
  EXPECT_EQ(Parsed("epoch 4 [9/9] loss 2\nepoch 5 [9/9] loss 1\n", {.step_key = "epoch"})
                .curves.at("loss"),
            (Points{{4, 2}, {5, 1}}));
}

}  // namespace stepwatch::test
