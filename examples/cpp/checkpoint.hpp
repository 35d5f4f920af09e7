// One file that holds the model, its optimiser and the run's telemetry, so that they stay in step.
#pragma once

#include <filesystem>

#include <stepwatch/state.hpp>

#include "model.hpp"

namespace byte_lm {

/// Replaces the file in one move, so a process killed meanwhile leaves the previous checkpoint.
void save_checkpoint(const std::filesystem::path& path, const Model& model,
                     const stepwatch::State& telemetry);

/// Restores `model` and returns the telemetry that was saved with it.
stepwatch::State load_checkpoint(const std::filesystem::path& path, Model& model);

}  // namespace byte_lm
