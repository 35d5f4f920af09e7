// The journal on disk. A failed write is warned of once and tried again with the next one.
#pragma once

#include "journal/journal_writer.hpp"
#include "journal/run_directory.hpp"
#include "support/errors.hpp"
#include "support/file.hpp"
#include "support/thread.hpp"

namespace stepwatch::detail {

class JournalOutput {
 public:
  /// Throws std::system_error if the file cannot be made and its header written.
  JournalOutput(const std::filesystem::path& dir, const Header& header, const Vocabulary& names,
                Warn warn)
      : file_(new_journal_path(dir, header), File::Mode::create_new),
        writer_(header, names),
        warn_(std::move(warn)) {
    file_.drain(writer_.output());
  }

  void append(const Event& event) { writer_.append(event); }
  void set_attempt(std::int64_t attempt, std::int64_t id) { writer_.set_attempt(attempt, id); }

  /// Writes the frames that are full, or with `all` every event so far.
  void write(bool all) {
    if (all) writer_.seal();
    if (!all && (failing_ || writer_.output().size() < 128 * 1024)) return;
    const auto failure = failure_of([this] { file_.drain(writer_.output()); });
    if (failure && !failing_) {
      warn_(*failure + "; training goes on, and up to 8 MB of the journal wait in memory");
    }
    failing_ = failure.has_value();
  }
  bool failing() const { return failing_; }

 private:
  File file_;
  JournalWriter writer_;
  Warn warn_;
  bool failing_ = false;
};

}  // namespace stepwatch::detail
