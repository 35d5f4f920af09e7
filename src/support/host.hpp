// Facts about this process and its machine.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch::detail {

/// An environment variable, or "" if it is unset.
std::string environment(const char* name);

std::string host_name();

/// The program and its arguments, or nothing where the system does not tell.
std::vector<std::string> command_line();

std::optional<std::int64_t> resident_bytes();

/// A positive number that differs between calls, processes and machines.
std::int64_t random_id();

}  // namespace stepwatch::detail
