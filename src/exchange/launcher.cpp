#include "exchange/launcher.hpp"

#include <charconv>
#include <utility>

#include "support/host.hpp"

namespace stepwatch::detail {
namespace {

std::optional<int> integer_variable(const char* name) {
  const std::string text = environment(name);
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

std::optional<Placement> launcher_placement() {
  // SLURM_NTASKS is set in a batch script too, where only one process runs; the step's count is
  // set by srun alone.
  for (const auto& [rank_name, size_name] : {std::pair{"RANK", "WORLD_SIZE"},
                                             {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                             {"PMI_RANK", "PMI_SIZE"},
                                             {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    const auto rank = integer_variable(rank_name);
    const auto size = integer_variable(size_name);
    if (rank && size) return Placement{*rank, *size};
  }
  const auto rank = integer_variable("SLURM_PROCID");
  const auto size = integer_variable("SLURM_NTASKS");
  const bool batch_script =
      !environment("SLURM_JOB_ID").empty() && environment("SLURM_STEP_ID").empty();
  if (rank && size && !batch_script) return Placement{*rank, *size};
  return std::nullopt;
}

}  // namespace stepwatch::detail
