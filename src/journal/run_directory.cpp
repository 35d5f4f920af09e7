#include "journal/run_directory.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "support/file.hpp"
#include "support/host.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::string_view rank_zero_prefix = "rank_0.attempt_";

std::vector<std::filesystem::path> journal_paths(const std::filesystem::path& dir) {
  std::vector<std::filesystem::path> paths;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(dir / "journal", missing)) {
    if (entry.path().extension() == ".journal") paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<JournalFile> read_headers(const std::filesystem::path& dir, const Warn& warn) {
  std::vector<JournalFile> files;
  std::vector<std::string> faults;
  for (const auto& path : journal_paths(dir)) {
    try {
      const JournalReader reader(path, {});
      files.push_back({path, reader.header()});
      if (!reader.header().attempt) files.back().header.attempt = reader.find_attempt();
    } catch (const NewerFormat&) {
      throw;
    } catch (const ReadError& error) {
      faults.emplace_back(error.what());
    }
  }
  if (files.empty() && !faults.empty()) throw ReadError(faults.front());
  if (warn) std::ranges::for_each(faults, warn);
  return files;
}

// A rank that never heard from rank 0 belongs to the attempt that began nearest in time.
std::int64_t nearest_attempt(const Header& stray, const std::map<std::int64_t, Attempt>& attempts) {
  const auto distance = [&](const auto& entry) {
    return std::abs(seconds(entry.second.journals.front().header.setup.start_unix_ns) -
                    seconds(stray.setup.start_unix_ns));
  };
  return attempts.empty() ? 0 : std::ranges::min_element(attempts, {}, distance)->first;
}

// An attempt that began while its object store was out of reach can repeat a number. The attempts
// are then numbered anew, in the order in which they began.
void renumber_repeated(std::vector<JournalFile>& files) {
  std::multimap<std::optional<std::int64_t>, std::int64_t> starts;  // By the number in the header.
  for (const JournalFile& file : files) {
    if (file.header.setup.rank == 0)
      starts.emplace(file.header.attempt, file.header.setup.start_unix_ns);
  }
  std::set<std::int64_t> ordered;
  bool repeated = false;
  for (const auto& [number, start_ns] : starts) {
    ordered.insert(start_ns);
    repeated |= starts.find(number)->second != start_ns;
  }
  if (!repeated) return;
  for (JournalFile& file : files) {
    const auto [first, last] = starts.equal_range(file.header.attempt);
    const auto lead = std::ranges::min_element(first, last, {}, [&](const auto& entry) {
      return std::abs(seconds(entry.second) - seconds(file.header.setup.start_unix_ns));
    });
    file.header.attempt.reset();
    if (lead != last)
      file.header.attempt = std::distance(ordered.begin(), ordered.find(lead->second));
  }
}

}  // namespace

bool is_run_directory(const std::filesystem::path& dir) { return !journal_paths(dir).empty(); }

std::vector<Attempt> list_attempts(const std::filesystem::path& dir, const Warn& warn) {
  std::vector<JournalFile> files = read_headers(dir, warn);
  renumber_repeated(files);
  std::ranges::stable_partition(files,
                                [](const auto& file) { return file.header.attempt.has_value(); });
  std::map<std::int64_t, Attempt> by_number;
  for (JournalFile& file : files) {
    if (!file.header.attempt) file.header.attempt = nearest_attempt(file.header, by_number);
    Attempt& attempt = by_number[*file.header.attempt];
    attempt.number = *file.header.attempt;
    attempt.journals.push_back(std::move(file));
  }
  std::vector<Attempt> attempts;
  for (auto& [number, attempt] : by_number) {
    const auto rank = [](const JournalFile& file) { return file.header.setup.rank; };
    auto& journals = attempt.journals;
    std::ranges::stable_sort(journals, {}, rank);
    const auto repeated = std::ranges::unique(journals, {}, rank);
    if (!repeated.empty() && warn) {
      warn(dir.string() + ": a rank has several journals in attempt " + std::to_string(number) +
           "; only its first was read");
    }
    journals.erase(repeated.begin(), repeated.end());
    attempts.push_back(std::move(attempt));
  }
  return attempts;
}

std::int64_t next_attempt(const std::filesystem::path& dir) {
  std::int64_t next = 0;
  std::int64_t count = 0;
  for (const auto& path : journal_paths(dir)) {
    const std::string name = path.filename().string();
    if (!name.starts_with(rank_zero_prefix)) continue;
    std::int32_t attempt = -1;
    std::from_chars(name.data() + rank_zero_prefix.size(), name.data() + name.size(), attempt);
    next = std::max({next, std::int64_t{attempt} + 1, ++count});
  }
  return next;
}

std::filesystem::path new_journal_path(const std::filesystem::path& dir, const Header& header) {
  const std::string stem =
      header.setup.rank == 0
          ? std::string(rank_zero_prefix) + std::to_string(header.attempt.value_or(0))
          : "rank_" + std::to_string(header.setup.rank) + "." +
                std::to_string(header.setup.start_unix_ns / 1'000'000'000) + "_" +
                std::to_string(random_id() % 1'000'000'000);
  make_directories(dir / "journal");
  return dir / "journal" / (stem + ".journal");
}

}  // namespace stepwatch::detail
