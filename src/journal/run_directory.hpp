// The journals of a run directory, sorted into attempts.
#pragma once

#include <filesystem>
#include <vector>

#include "journal/journal.hpp"

namespace stepwatch::detail {

struct JournalFile {
  std::filesystem::path path;
  Header header;
};

struct Attempt {
  std::int64_t number = 0;
  std::vector<JournalFile> journals;  ///< By rank; at least one. Some ranks may be missing.
};

/// Whether `dir` has any journal.
bool is_run_directory(const std::filesystem::path& dir);

/// The attempts in order. A journal without a sound header is warned of and passed over, unless
/// none has one. Throws ReadError for that, and for a newer version.
std::vector<Attempt> list_attempts(const std::filesystem::path& dir, const Warn& warn);

/// One more than the highest attempt in the names of rank 0's journals, and at least their count.
std::int64_t next_attempt(const std::filesystem::path& dir);

/// Where a new journal goes; its directory is made. Only rank 0 knows its attempt from the start;
/// the others' names are made unique instead.
std::filesystem::path new_journal_path(const std::filesystem::path& dir, const Header& header);

}  // namespace stepwatch::detail
