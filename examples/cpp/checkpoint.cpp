// A line with the three members of the run's state, then the model's vectors as raw floats.
#include "checkpoint.hpp"

#include <fstream>
#include <iomanip>
#include <stdexcept>

namespace byte_lm {
namespace {

std::streamsize size_bytes(const std::vector<float>& values) {
  return static_cast<std::streamsize>(std::span(values).size_bytes());
}

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const Model& model,
                     const stepwatch::State& telemetry) {
  const std::string draft = path.string() + ".tmp";
  std::ofstream out(draft, std::ios::binary);
  out << telemetry.version << ' ' << telemetry.step << ' ' << std::quoted(telemetry.data) << '\n';
  for (const auto* values : {&model.weights, &model.first_moment, &model.second_moment}) {
    out.write(reinterpret_cast<const char*>(values->data()), size_bytes(*values));
  }
  out.close();
  if (!out) throw std::runtime_error(draft + ": cannot be written");
  std::filesystem::rename(draft, path);
}

stepwatch::State load_checkpoint(const std::filesystem::path& path, Model& model) {
  std::ifstream in(path, std::ios::binary);
  if (!in) throw std::runtime_error(path.string() + ": no checkpoint to resume from");
  stepwatch::State telemetry;
  in >> telemetry.version >> telemetry.step >> std::quoted(telemetry.data);
  in.ignore();
  for (auto* values : {&model.weights, &model.first_moment, &model.second_moment}) {
    in.read(reinterpret_cast<char*>(values->data()), size_bytes(*values));
  }
  if (!in) throw std::runtime_error(path.string() + ": not a whole checkpoint");
  return telemetry;
}

}  // namespace byte_lm
