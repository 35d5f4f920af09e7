// How the ranks of a job reach each other.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch {

struct Placement {
  int rank = 0;
  int world_size = 1;
};

/// A notice board on which each rank has one message. Rank 0 reads everyone's, and everyone reads
/// rank 0's. A message repeats whatever has not been answered, so a transport may skip any but
/// the latest, or deliver one twice.
///
/// One background thread calls `post`, `fetch` and `close`. None may wait for another rank. A call
/// that throws is tried again later.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// This process's place in the job, if the transport knows it. Asked when the run opens.
  virtual std::optional<Placement> placement() const { return std::nullopt; }
  /// Replaces this rank's message.
  virtual void post(std::string_view message) = 0;
  /// The latest messages that this rank reads, in any order. Unchanged ones may be left out.
  virtual std::vector<std::string> fetch() = 0;
  /// Called last. With `everyone_done`, no rank will read again and all messages can go.
  virtual void close(bool /*everyone_done*/) {}
};

}  // namespace stepwatch
