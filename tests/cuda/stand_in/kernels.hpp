// The few of torch's kernels that the stand-in computes, on the host.
#pragma once

#include <string_view>

#include "scheduler.hpp"

namespace stand_in {

struct Launch {
  void** arguments;
  unsigned blocks;

  template <class T>
  const T& argument(int index) const {
    return *static_cast<const T*>(arguments[index]);
  }
};

/// Copies what it needs of a launch's arguments into the work that the launch stands for.
using Emulation = std::function<Work(const Launch&)>;

/// By the kernel's demangled name. Empty for one that is not known.
Emulation find_emulation(std::string_view name);

}  // namespace stand_in
