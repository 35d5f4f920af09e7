// A loop tracker whose conclusions are kept, and short ways to say a loop's facts.
#pragma once

#include <map>
#include <set>

#include "loop/loop_tracker.hpp"

namespace stepwatch::detail {

/// A number on a device.
struct Later final : Pending {
  explicit Later(double number) : number_(number) {}
  bool ready() override { return true; }
  Number value(std::size_t /*index*/) override {
    ++reads;
    return number_;
  }
  int reads = 0;

 private:
  double number_;
};

class Replay final : public LoopOutput {
 public:
  using Row = std::map<std::string, Amount>;

  explicit Replay(std::initializer_list<Identity> optimizers = {1}) {
    for (const Identity optimizer : optimizers) tracker.optimizers().add_optimizer(optimizer);
    tracker.start(*this);
  }

  void fetch(std::int64_t samples, Identity dataset = 1) {
    tracker.begin_fetch({.dataset = dataset});
    tracker.end_fetch();
    tracker.fetched(samples);
  }
  void forward(const Forward& fact = {.model = 1, .call_site = 1}) {
    tracker.begin_forward(fact);
    tracker.end_forward();
  }
  void backward(Backward fact) {
    if (!fact.scaling) fact.scaling.emplace();
    if (fact.call_site == 0) fact.call_site = 1;
    tracker.begin_backward(std::move(fact));
    tracker.end_backward();
  }
  /// A forward and a backward pass on that many samples.
  void passes(double loss, std::int64_t samples = 8, Scaling scaling = {}) {
    forward();
    backward({.loss = Value(loss),
              .counts = {.samples = Value(samples)},
              .scaling = std::move(scaling)});
  }
  void update(Identity optimizer = 1, Identity group = 1) {
    tracker.begin_update({.optimizer = optimizer, .group = group, .learning_rate = Value(0.1)});
    tracker.end_update();
  }
  void plain_steps(int count, double loss = 1) {
    for (int i = 0; i < count; ++i) {
      passes(loss);
      update();
    }
  }
  void script_logs(std::string_view name, double value) {
    tracker.log(std::array{Extra{name, value}});
  }

  /// That value of each step, or -1 where it has none.
  std::vector<double> column(const std::string& name) const {
    std::vector<double> numbers;
    numbers.reserve(rows.size());
    for (const Row& row : rows) numbers.push_back(row.contains(name) ? resolve(row.at(name)) : -1);
    return numbers;
  }
  std::int64_t times_begun(const std::string& phase) const {
    return std::ranges::count(begun, phase);
  }

  LoopTracker tracker;
  std::vector<Row> rows;
  std::vector<std::string> begun;
  std::set<std::string, std::less<>> open;
  std::vector<std::tuple<std::string, std::int64_t, double>> logged;
  std::map<std::string, std::string, std::less<>> told;

 private:
  // As the thread that reads pending values would.
  static double resolve(const Amount& amount) {
    if (const auto number = amount.number()) return *number;
    Pending& pending = *amount.pending();
    return pending.ready() ? std::get<double>(pending.value(0)) : -2;
  }

  void begin(std::size_t phase, std::string_view name) override {
    if (!open.emplace(name).second) throw std::logic_error("a phase began twice");
    begun.emplace_back(names_[phase] = name);
  }
  void end(std::size_t phase) override {
    if (open.erase(names_.at(phase)) == 0) throw std::logic_error("a phase ended twice");
  }
  void add(std::optional<std::size_t> /*phase*/, const Values& values,
           std::span<const Extra> more) override {
    const auto keep = [&](std::string_view name, const Amount& amount) {
      if (!amount.is_absent()) row_[std::string(name)] = amount;
    };
    keep("loss", values.loss);
    keep("samples", values.samples);
    keep("tokens", values.tokens);
    for (const Extra& extra : more) keep(extra.name, extra.value);
  }
  void step(const Values& values, std::span<const Extra> more) override {
    add(std::nullopt, values, more);
    steps_ = values.step.value_or(steps_ + 1);
    rows.push_back(std::exchange(row_, {}));
  }
  void log(std::span<const Extra> values, std::int64_t step) override {
    for (const Extra& each : values) logged.emplace_back(each.name, step, resolve(each.value));
  }
  std::int64_t steps() const override { return steps_; }
  void tell(std::string_view topic, const std::string& message) override {
    told.emplace(topic, message);
  }
  void introduce(const Introduction& /*introduction*/) override {}

  std::map<std::size_t, std::string> names_;
  Row row_;
  std::int64_t steps_ = 0;
};

using Numbers = std::vector<double>;

}  // namespace stepwatch::detail
