// Step times against a device whose true times are known, beside the usual ways to take them.
// The device only says whether it is done, as JAX does, and takes at most 32 steps in flight.
#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "figures.hpp"
#include "helpers/temp_dir.hpp"
#include "stepwatch/stepwatch.hpp"

namespace {

using namespace stepwatch::bench;

constexpr std::size_t in_flight = 32;
constexpr double host_work_s = 0.005;

class DoneAt final : public stepwatch::Pending {
 public:
  explicit DoneAt(double time_s) : time_s_(time_s) {}
  bool ready() override { return now_s() >= time_s_; }
  stepwatch::Number value(std::size_t /*index*/) override { return 1.0; }

 private:
  double time_s_;
};

void sleep_until(double time_s) {
  std::this_thread::sleep_for(std::chrono::duration<double>(time_s - now_s()));
}

// Runs the loop and returns its length. `after(step, done_s)` follows each dispatch.
double train(const std::vector<double>& truth, const auto& after) {
  const double start = now_s();
  std::vector<double> done;
  for (std::size_t step = 0; step < truth.size(); ++step) {
    sleep_until(now_s() + host_work_s);
    if (step >= in_flight) sleep_until(done[step - in_flight]);
    done.push_back(std::max(now_s(), step > 0 ? done.back() : 0) + truth[step]);
    after(step, done.back());
  }
  sleep_until(done.back());
  return now_s() - start;
}

// The percent errors of the median step and of the mean, without the first step.
std::pair<double, double> print_errors(std::string_view method, const std::vector<double>& found,
                                       const std::vector<double>& truth, double loop_s) {
  std::vector<double> errors;
  for (std::size_t i = 1; i < truth.size(); ++i)
    errors.push_back(100 * std::abs(found.at(i) / truth[i] - 1));
  const auto sum = [](const auto& times) { return std::reduce(times.begin() + 1, times.end()); };
  const double mean_error = 100 * std::abs(sum(found) / sum(truth) - 1);
  fmt::print("{:<22} median error {:6.2f}%  error of the mean {:7.3f}%  loop {:.2f} s\n", method,
             quantile(errors, 0.5), mean_error, loop_s);
  return {quantile(errors, 0.5), mean_error};
}

void time_on_the_host(std::string_view method, std::size_t block_every,
                      const std::vector<double>& truth) {
  std::vector<double> found;
  double last = now_s();
  const double loop_s = train(truth, [&](std::size_t step, double done_s) {
    if (block_every > 0 && step % block_every != 0) return;
    if (block_every > 0) sleep_until(done_s);
    const double now = now_s();
    found.resize(step + 1, (now - last) / static_cast<double>(step + 1 - found.size()));
    last = now;
  });
  print_errors(method, found, truth, loop_s);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  std::mt19937 random(1);
  std::vector<double> truth(101);
  for (double& time_s : truth) time_s = std::uniform_real_distribution(0.02, 0.1)(random);
  time_on_the_host("plain timer", 0, truth);
  time_on_the_host("block every step", 1, truth);
  time_on_the_host("block every 50 steps", 50, truth);

  const stepwatch::test::TempDir dir;
  stepwatch::Run run({.dir = dir.path(), .sinks = {"jsonl", "tensorboard"}});
  const double loop_s = train(truth, [&](std::size_t, double done_s) {
    run.step({.loss = std::make_shared<DoneAt>(done_s)});
  });
  run.close();
  std::vector<double> found;
  for (const auto& [step, time_s] : run.history("step")) found.push_back(time_s);
  const auto [median_error, mean_error] = print_errors("stepwatch", found, truth, loop_s);
  Targets targets;
  targets.at_most("% error of the median step", median_error, 1);
  targets.at_most("% error of the mean", mean_error, 0.2);
  return targets.exit_status();
}
