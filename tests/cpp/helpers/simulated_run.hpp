// Seeded runs in lock-step, with noise and at most one planted fault. The cost of the fault is
// worked out apart from any analysis, by running the same noise with and without it.
#pragma once

#include <algorithm>
#include <random>

#include "helpers/scripted_job.hpp"

namespace stepwatch::test {

/// The standard distributions differ between libraries, and these must repeat everywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * (static_cast<double>(engine_() >> 11) + 0.5) * 0x1p-53;
  }
  double log_uniform(double low, double high) { return low * std::pow(high / low, uniform()); }
  int below(int count) { return static_cast<int>(uniform() * count); }
  bool chance(double share) { return uniform() < share; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(uniform(0, 6.283185307179586));
  }

 private:
  std::mt19937_64 engine_;
};

struct Noise {
  enum class Shape : std::uint8_t { normal, skewed, heavy };

  Shape shape = Shape::normal;
  double deviation = 0;    ///< Of each step, as a share of the step time.
  double drift = 0;        ///< The deviation of a slow wander that all ranks share.
  double correlation = 0;  ///< Of that wander from one step to the next.

  static Noise draw(Dice& dice, double most) {
    Noise noise{static_cast<Shape>(dice.below(3)), dice.log_uniform(most / 20, most)};
    noise.drift = noise.deviation * dice.uniform(0, 0.5);
    noise.correlation = dice.uniform(0, 0.9);
    return noise;
  }

  /// A factor near 1. Heavy tails are Student's t with 3 degrees of freedom.
  double factor(Dice& dice) const {
    double value = dice.normal();
    if (shape == Shape::skewed) value = -std::log(dice.uniform()) - 1;
    if (shape == Shape::heavy) {
      double squares = 0;
      for (int i = 0; i < 3; ++i) squares += std::pow(dice.normal(), 2);
      value /= std::sqrt(squares);
    }
    return std::max(1 + deviation * value, 0.5);
  }
  double wander(Dice& dice, double before) const {
    return correlation * before + drift * std::sqrt(1 - correlation * correlation) * dice.normal();
  }
};

enum class Fault : std::uint8_t {
  none,
  slow_loaders,
  slow_loader,
  slow_device,
  uneven_batches,
  periodic_fetch,
  periodic_work,
  spikes,
  shift,
  collections,
  recompile,
  long_evaluation,
  nan_loss,
  hang,
};

/// By fault: its name, and the kind of finding that it calls for.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 14> faults = {{
    {"none", ""},
    {"all loaders slow", "input_bound"},
    {"one loader slow", "straggler"},
    {"one device slow", "straggler"},
    {"uneven batches", "imbalance"},
    {"periodic fetch", "periodic"},
    {"periodic work", "periodic"},
    {"spikes", "spike"},
    {"lasting slowdown", "shift"},
    {"one rank collects", "gc"},
    {"recompilation", "recompile"},
    {"long evaluation", "pause_heavy"},
    {"NaN loss", "nonfinite"},
    {"hang in a fetch", "hang"},
}};

struct Scenario {
  std::uint64_t seed = 0;
  Fault fault = Fault::none;
  double size = 0;  ///< Roughly what the fault adds, as a share of the training time.
  int ranks = 1;
  int steps = 200;
  double step_s = 0.1;
  Noise noise{};
  bool times_forward = false;
  bool times_sync = false;
  bool ragged = false;  ///< Token counts vary, but batches are padded to one size.
  bool pauses = false;  ///< Evaluation takes 6% of the time, and rank 0's checkpoints 3%.
  bool shared_disk = true;
  int culprit = 0;
  int period = 8;
  int onset = 100;

  static Scenario draw(std::uint64_t seed, Fault fault, int most_ranks = 64,
                       int most_steps = 2000) {
    Dice dice(seed * faults.size() + static_cast<std::uint64_t>(fault));
    Scenario plan{seed, fault, dice.log_uniform(0.05, 0.5)};
    const bool needs_ranks = fault >= Fault::slow_loader && fault <= Fault::uneven_batches;
    plan.ranks = static_cast<int>(dice.log_uniform(needs_ranks ? 2 : 1, most_ranks + 1));
    plan.steps = static_cast<int>(dice.log_uniform(60, most_steps));
    plan.step_s = dice.log_uniform(0.02, 2);
    plan.noise = Noise::draw(dice, 0.1);
    plan.times_forward = dice.chance(0.5);
    // With neither phase, a slow device leaves no trace of its rank.
    plan.times_sync = dice.chance(0.5) || (fault == Fault::slow_device && !plan.times_forward);
    plan.ragged = dice.chance(0.3) && fault != Fault::uneven_batches;
    plan.pauses = dice.chance(0.5);
    plan.culprit = dice.below(plan.ranks);
    plan.period = static_cast<int>(dice.log_uniform(2, plan.steps / 6.0));
    plan.onset = static_cast<int>(plan.steps * dice.uniform(0.2, 0.8));
    return plan;
  }

  /// The rank that a finding must name, if any.
  std::optional<int> blamed() const {
    const bool one = fault == Fault::slow_loader || fault == Fault::slow_device ||
                     fault == Fault::collections || fault == Fault::nan_loss;
    return (one && ranks > 1) || fault == Fault::hang ? std::optional(culprit) : std::nullopt;
  }
};

class Simulation {
 public:
  /// Writes the run into `dir`.
  Simulation(const std::filesystem::path& dir, const Scenario& plan)
      : plan_(plan), dice_(~plan.seed), job_(dir, {.world_size = plan.ranks}, !plan.shared_disk) {
    for (int count = 1 + dice_.below(4); count > 0; --count) {
      rare_steps_.push_back(2 + dice_.below(plan.steps - 1));
    }
    for (int step = 1; step <= plan.steps; ++step) run_step(step);
    job_.close();
    if (!plan.shared_disk) job_.unshare_disk();
  }

  /// The share of the run that would be saved without the fault.
  double cost_share() const { return 1 - healthy_s_ / actual_s_; }

 private:
  // What the fault adds to one rank's step, in step times.
  struct Delay {
    double fetch = 0;
    double compute = 0;
    double other = 0;
    double gc = 0;
    double compile = 0;
    double tokens = 1;  // A factor, which the computation follows.
  };

  Delay delay_of(int step, int rank) {
    const double size = plan_.size;
    const bool culprit = rank == plan_.culprit;
    const double beat = step % plan_.period == 1 ? size * plan_.period : 0;
    const double rare = static_cast<double>(std::ranges::count(rare_steps_, step)) * size *
                        plan_.steps / static_cast<double>(rare_steps_.size());
    switch (plan_.fault) {
      case Fault::slow_loaders:
        return {.fetch = size * dice_.uniform(0.5, 1.5)};
      case Fault::slow_loader:
        return {.fetch = culprit ? size * dice_.uniform(0.5, 1.5) : 0};
      case Fault::slow_device:
        return {.compute = culprit ? size : 0};
      case Fault::uneven_batches:
        return {.tokens = 1 + 1.5 * size * dice_.uniform(-1, 1)};
      case Fault::periodic_fetch:
        return {.fetch = beat};
      case Fault::periodic_work:
        return {.other = beat};
      case Fault::spikes:
        return {.other = rare};
      case Fault::shift:
        return {.compute =
                    step >= plan_.onset ? size * plan_.steps / (plan_.steps - plan_.onset) : 0};
      case Fault::collections:
        return {.gc = culprit && dice_.chance(0.08) ? size / 0.08 : 0};
      case Fault::recompile:
        return {.compile = rare};
      case Fault::hang:
        return {.fetch = culprit && step == plan_.onset ? size * plan_.steps : 0};
      default:
        return {};
    }
  }

  void run_step(int step) {
    const double unit_s = plan_.step_s;
    wander_ = plan_.noise.wander(dice_, wander_);
    const double start_s = job_.latest_s();
    double healthy = 0;
    std::vector<std::int64_t> counts;
    for (int number = 0; number < plan_.ranks; ++number) {
      ScriptedRank& rank = job_.ranks[number];
      const Delay delay = delay_of(step, number);
      const double fetch = 0.008 * std::exp(0.3 * dice_.normal());
      const double gc = dice_.chance(0.05) ? 0.01 : 0;
      const double compute = (step == 1 ? 20 : plan_.noise.factor(dice_)) * (1 + wander_);
      healthy = std::max(healthy, fetch + gc + compute);

      rank.phase("data", unit_s * (fetch + delay.fetch));
      if (gc + delay.gc > 0) rank.collect(unit_s * (gc + delay.gc));
      if (delay.compile > 0) rank.compile(unit_s * delay.compile);
      const double busy_s = unit_s * compute * (delay.tokens + delay.compute);
      if (plan_.times_forward) rank.phase("forward", busy_s / 3);
      rank.pass((plan_.times_forward ? busy_s * 2 / 3 : busy_s) + unit_s * delay.other);
      counts.push_back(std::llround(4096 * (plan_.ragged ? dice_.uniform(0.6, 1) : delay.tokens)));
    }
    if (step > 1) {
      healthy_s_ += unit_s * healthy;
      actual_s_ += job_.latest_s() - start_s;
    }
    job_.meet(plan_.times_sync ? "sync" : "");
    for (int number = 0; number < plan_.ranks; ++number) end_step(step, number, counts[number]);
    pause(step);
  }

  void end_step(int step, int number, std::int64_t count) {
    ScriptedRank& rank = job_.ranks[number];
    const bool culprit = number == plan_.culprit;
    if (plan_.fault == Fault::hang && step == plan_.onset) {
      const double idle_s = plan_.size * plan_.steps * plan_.step_s;
      const std::string_view phase = culprit ? "data" : plan_.times_sync ? "sync" : "";
      rank.hang(phase, idle_s);
      rank.recover(idle_s);
      if (number > 0) job_.ranks[0].hang(phase, idle_s, number, step);
    }
    const bool broken = plan_.fault == Fault::nan_loss && culprit && step == plan_.onset;
    const double value = 2 + 6 * std::pow(step, -0.3) + 0.05 * dice_.normal();
    rank.step(plan_.step_s * dice_.uniform(0, 0.002),
              {loss(broken ? std::nan("") : value), tokens(count),
               Item::of(detail::key::bytes, 4 * count)});
  }

  void pause(int step) {
    const int every = plan_.steps / 5;
    if (step % every != 0) return;
    const double stretch_s = every * plan_.step_s;
    const bool long_evaluation = plan_.fault == Fault::long_evaluation;
    if (!plan_.pauses && !long_evaluation) return;
    const double extra_s = long_evaluation ? stretch_s * (0.3 + plan_.size) : 0;
    actual_s_ += extra_s;
    for (ScriptedRank& rank : job_.ranks) rank.phase("eval", 0.06 * stretch_s + extra_s);
    job_.ranks[0].phase("checkpoint", 0.03 * stretch_s);
  }

  Scenario plan_;
  Dice dice_;
  ScriptedJob job_;
  std::vector<int> rare_steps_;
  double wander_ = 0;
  double healthy_s_ = 0;
  double actual_s_ = 0;
};

}  // namespace stepwatch::test
