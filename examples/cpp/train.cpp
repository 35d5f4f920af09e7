// Every call to stepwatch is in this file.
#include "train.hpp"

#include <cmath>
#include <thread>

#include <stepwatch/stepwatch.hpp>

#include "checkpoint.hpp"
#include "data.hpp"
#include "model.hpp"

namespace byte_lm {

void train(const Settings& settings, const Job& job) {
  const Dataset dataset(settings.text, job.rank, job.world_size);
  const auto checkpoint = settings.dir / "checkpoint.bin";
  Model model;
  std::optional<stepwatch::State> saved;
  if (settings.resume) saved = load_checkpoint(checkpoint, model);

  stepwatch::Run run{{.dir = settings.dir,
                      .log_every = settings.log_every,
                      .rank = job.rank,
                      .world_size = job.world_size,
                      .exchange = job.exchange,
                      .flops_per_token = Model::flops_per_example(),
                      .peak_flops = 0,  // No MFU: a processor has no published peak to go by.
                      .total_steps = settings.steps}};
  // The step number, the totals and the unfinished interval all go on from the checkpoint.
  if (saved) run.load_state_dict(*saved);

  for (std::int64_t step = run.steps() + 1; step <= settings.steps; ++step) {
    // A phase lasts until end(), or to the end of its scope.
    auto fetch = run.phase("data");
    const std::vector<Example> batch = dataset.training_batch(step);
    if (job.rank == job.world_size - 1) std::this_thread::sleep_for(settings.slow_loader);
    fetch.end();

    const double loss_sum = model.backpropagate(batch);
    if (job.all_reduce) {
      // Marking the wait for other ranks lets the report tell which of them holds the job up.
      const auto sync = run.phase("sync");
      job.all_reduce(model.gradient);
    }
    const double lr = 0.01 / std::sqrt(1 + static_cast<double>(step) / 100);
    model.update(step, lr);

    // Each rank gives its own sums. A token is one byte here; `bytes` turns on bits per byte.
    run.step({.loss_sum = loss_sum,
              .tokens = batch.size(),
              .bytes = batch.size(),
              .extras = {{"lr", lr}}});

    // Time in "eval" and "checkpoint" is kept out of step times and rates.
    if (step % settings.eval_every == 0 || step == settings.steps) {
      auto eval = run.phase("eval");
      const std::vector<Example> held_out = dataset.held_out();
      eval.add({.loss_sum = model.loss_sum(held_out),
                .tokens = held_out.size(),
                .bytes = held_out.size()});
      eval.end();

      // One rank's state restores every rank.
      if (job.rank == 0) {
        const auto saving = run.phase("checkpoint");
        save_checkpoint(checkpoint, model, run.state_dict());
      }
    }
  }
  run.close();
}

}  // namespace byte_lm
