// What `stepwatch run` parses: the values of `--set`, one to a line, and a ledger of checkpoints.
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>

#include "helpers/temp_dir.hpp"
#include "journal/saves.hpp"
#include "launch/settings.hpp"

using namespace stepwatch::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const stepwatch::test::TempDir dir;
  std::filesystem::create_directory(dir.path() / "journal");
  stepwatch::test::write_file(dir.path() / "journal/rank_0.1.saves", bytes);
  const std::array loaded = {Checkpoint{.path = "a", .inode = 1}};
  if (const auto save = find_save(dir.path(), 0, loaded); save && save->step < 0) std::abort();

  std::vector<std::string> assignments;
  std::istringstream lines(bytes);
  for (std::string line; std::getline(lines, line);) assignments.push_back(line);
  std::string options;
  try {
    options = settings_json(assignments, size % 2 == 0);
  } catch (const std::invalid_argument&) {
    return 0;
  }
  if (!nlohmann::json::accept(options)) std::abort();
  return 0;
}
