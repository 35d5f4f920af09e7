// The stand-in runtime's log of calls.
#pragma once

#include <unistd.h>

#include <sstream>
#include <string>
#include <vector>

#include "cuda_rig.hpp"
#include "stand_in/control.hpp"

namespace stepwatch::test {

struct RuntimeCall {
  bool by_this_thread;
  std::string name;
  std::uintptr_t stream;
  std::string detail;
};

inline std::vector<RuntimeCall> take_calls() {
  std::vector<RuntimeCall> calls;
  std::istringstream log(stand_in_take_log());
  for (std::string line; std::getline(log, line);) {
    std::istringstream fields(line);
    std::array<std::string, 6> field;
    for (std::string& each : field) std::getline(fields, each, '\t');
    calls.push_back({std::stoi(field[0]) == gettid(), field[2], std::stoull(field[4]), field[5]});
  }
  return calls;
}

// A fault cannot be undone, so a test that causes one needs a process of its own, as under CTest.
class StandInRig : public CudaRig {
 protected:
  void TearDown() override {
    stand_in_reset();
    CudaRig::TearDown();
  }
};

}  // namespace stepwatch::test
