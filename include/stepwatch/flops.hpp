// The two numbers that MFU needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stepwatch {

/// Training FLOPs per token of a dense transformer: 6 × parameters + 12 × layers × width ×
/// sequence length. Leave the input embeddings out of `parameters`.
double transformer_flops_per_token(std::int64_t parameters, std::int64_t layers, std::int64_t width,
                                   std::int64_t sequence_length);

/// The peak dense BF16 FLOP/s of the device with this name, if it is known.
std::optional<double> peak_flops(std::string_view device_name);

}  // namespace stepwatch
