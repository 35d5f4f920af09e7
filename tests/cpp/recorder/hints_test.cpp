// Calls that are allowed but seldom meant.
#include <gtest/gtest.h>

#include "helpers/rig.hpp"

namespace stepwatch::test {

TEST(Hints, TrainingValuesInsideAPauseAreToldOnce) {
  const Rig rig;
  stepwatch::Run run(rig.with());
  {
    const auto forward = run.phase("forward");
    run.add({.loss = 1.0});
    auto eval = run.phase("eval");
    eval.add({.loss = 1.0});
    run.flush();
    EXPECT_EQ(rig.seen->warned(), 0);
    run.add({.loss = 9.0});
    run.step();
  }
  run.close();
  EXPECT_EQ(rig.seen->warned("add() was called inside the pause 'eval'"), 1);
  EXPECT_EQ(rig.seen->warned(), 1);
}

TEST(Hints, ValuesWithoutAnyStepAreToldAtTheEnd) {
  const Rig rig;
  stepwatch::Run run(rig.with());
  run.add({.loss = 1.0});
  run.close();
  EXPECT_EQ(rig.seen->warned("call step()"), 1);
}

TEST(Hints, ANearMissIsToldOnlyIfWhatItResemblesIsMissing) {
  const Rig rig;
  stepwatch::Run run(rig.with({.reduce = {{"gradnorm", Reduce::max}}}));
  rig.steps(run, 30, 1,
            {.loss = 1.0, .extras = {{"token", 64}, {"train_loss", 1}, {"grad_norm", 1}}});
  run.close();
  EXPECT_EQ(
      rig.seen->warned("'token' is logged as an extra value; to have it count, call it 'tokens'"),
      1);
  EXPECT_EQ(rig.seen->warned("reduce has 'gradnorm', but the value is called 'grad_norm'"), 1);
  EXPECT_EQ(rig.seen->warned(), 2);
}

}  // namespace stepwatch::test
