#include "analysis/source.hpp"

#include "analysis/foreign_table.hpp"
#include "analysis/journal_table.hpp"
#include "formats/run_directory.hpp"

namespace stepwatch::detail {

RunTable read_table(const std::filesystem::path& path, const ReadOptions& options) {
  if (is_run_directory(path)) return table_from_journals(path, options.warn);
  return table_from_foreign_log(read_foreign_log(path, options.foreign, options.warn),
                                options.foreign, options.warn);
}

}  // namespace stepwatch::detail
