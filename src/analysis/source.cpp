#include "analysis/source.hpp"

#include "analysis/foreign_table.hpp"
#include "analysis/journal_table.hpp"
#include "formats/run_directory.hpp"

namespace stepwatch::detail {

RunTable read_table(const std::filesystem::path& path, const ReadOptions& options) {
  if (is_run_directory(path)) {
    const auto& [step_key, time_key, time_unit] = options.foreign;
    if (options.warn && !(step_key + time_key + time_unit).empty()) {
      options.warn(path.string() +
                   " is a stepwatch run, so --step-key, --time-key and --time-unit are not used");
    }
    return table_from_journals(path, options.warn);
  }
  return table_from_foreign_log(read_foreign_log(path, options.foreign, options.warn),
                                options.foreign, options.warn);
}

}  // namespace stepwatch::detail
