// A random run on the real recorder and protocol, beside a model of what it did. The model only
// keeps a list of steps, and knows none of stepwatch's formulas.
#pragma once

#include "helpers/simulated_run.hpp"
#include "helpers/team.hpp"

namespace stepwatch::test {

struct ModelStep {
  std::int64_t number = 0;
  int attempt = 0;
  bool warmup = false;
  double train_s = 0;
  std::vector<std::int64_t> tokens{};  ///< By rank.
  double loss_sum = 0;
  /// In the step itself, and after it.
  double early_checkpoint_s = 0;
  double checkpoint_s = 0;
  double eval_s = 0;
  double eval_loss = 0;

  std::int64_t all_tokens() const {
    return std::accumulate(tokens.begin(), tokens.end(), std::int64_t{0});
  }
};

class RandomRun {
 public:
  explicit RandomRun(std::uint64_t seed) : dice(seed), log_every(1 + dice.below(7)) {
    for (const int count = 1 + dice.below(4); attempts < count; ++attempts)
      run_attempt(attempts + 1 == count);
  }

  Dice dice;
  const TempDir dir;
  const std::int64_t log_every;
  int attempts = 0;
  double lived_s = 0;              ///< In all attempts.
  std::vector<ModelStep> history;  ///< The steps that led to the last one.

  /// A pause counts with the step before it, so one within an attempt's first superseded step
  /// stands.
  double checkpoints_at_cuts_s() const {
    std::map<int, double> by_attempt;
    for (const ModelStep& step : done_) {
      const bool stands =
          step.number <= std::ssize(history) && history[step.number - 1].attempt == step.attempt;
      if (!stands) by_attempt.emplace(step.attempt, step.early_checkpoint_s);
    }
    double sum_s = 0;
    for (const auto& [attempt, time_s] : by_attempt) sum_s += time_s;
    return sum_s;
  }

 private:
  struct Checkpoint {
    State state;
    std::vector<ModelStep> history;
  };

  // Times are multiples of 1/8 s, so their sums are exact.
  double draw_s(int most_eighths) { return (1 + dice.below(most_eighths)) / 8.0; }

  void run_attempt(bool last) {
    const Checkpoint* from = saved_.empty() || dice.chance(0.2)
                                 ? nullptr
                                 : &saved_[dice.below(static_cast<int>(saved_.size()))];
    Options options{.dir = dir.path(), .log_every = log_every};
    // A step's number alone means that step of the present history.
    const bool by_number =
        from != nullptr && dice.chance(0.5) && from->history.size() <= history.size() &&
        history[from->history.size() - 1].attempt == from->history.back().attempt;
    if (by_number) options.start_step = from->state.step;
    history = from != nullptr ? from->history : std::vector<ModelStep>();
    ranks_ = 1 + dice.below(3);
    const int untimed = dice.below(3);
    Team team(ranks_, options, std::make_shared<Notices>(),
              [&](Options& own) { own.untimed_steps = untimed; });
    for (int rank = 0; rank < ranks_ && from != nullptr && !by_number; ++rank)
      team[rank].load_state_dict(from->state);

    const int steps = 1 + dice.below(30);
    for (int i = 0; i < steps; ++i) {
      run_step(team, i < untimed);
      if (dice.chance(0.1) || (i + 1 == steps && !last))
        saved_.push_back({team[dice.below(ranks_)].state_dict(), history});
    }
    lived_s += latest_s(team);
  }

  double latest_s(Team& team) const {
    double latest = 0;
    for (int rank = 0; rank < ranks_; ++rank) latest = std::max(latest, team.rig(rank).now_s());
    return latest;
  }

  void run_step(Team& team, bool warmup) {
    ModelStep step{std::ssize(history) + 1, attempts, warmup, draw_s(16)};
    // Each rank fetches for a part of the step, then all meet in a collective.
    const double meet_s = latest_s(team) + step.train_s;
    const int early_pauser = dice.chance(0.1) ? dice.below(ranks_) : -1;
    for (int rank = 0; rank < ranks_; ++rank) {
      Rig& rig = team.rig(rank);
      rig.spend(team[rank], "data", step.train_s * dice.below(4) / 4);
      rig.clock->advance(meet_s - rig.now_s());
      if (rank == early_pauser)
        rig.spend(team[rank], "checkpoint", step.early_checkpoint_s = draw_s(400));
      const double loss = draw_s(64);
      step.loss_sum += loss * static_cast<double>(step.tokens.emplace_back(1 + dice.below(100)));
      team[rank].step({.loss = loss, .tokens = step.tokens.back()});
    }
    if (early_pauser < 0 && dice.chance(0.15)) {
      for (int turns = 1 + dice.below(2); turns > 0; --turns) {
        const double time_s = draw_s(400);
        const int rank = dice.below(ranks_);
        team.rig(rank).clock->advance(latest_s(team) - team.rig(rank).now_s());
        team.rig(rank).spend(team[rank], "checkpoint", time_s);
        step.checkpoint_s += time_s;
      }
    } else if (early_pauser < 0 && dice.chance(0.1)) {
      evaluate(team, step);
    }
    history.push_back(step);
    done_.push_back(step);
  }

  void evaluate(Team& team, ModelStep& step) {
    for (int rank = 0; rank < ranks_; ++rank) {
      const double time_s = draw_s(80);
      const double loss = draw_s(64);
      Phase phase = team[rank].phase("eval");
      team.rig(rank).clock->advance(time_s);
      phase.add({.loss = loss});
      step.eval_s = std::max(step.eval_s, time_s);
      step.eval_loss += loss / ranks_;
    }
  }

  int ranks_ = 1;
  std::vector<ModelStep> done_;
  std::deque<Checkpoint> saved_;
};

}  // namespace stepwatch::test
