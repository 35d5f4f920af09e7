#include "analysis/source.hpp"

#include "analysis/journal_table.hpp"
#include "formats/run_directory.hpp"
#include "support/file.hpp"

namespace stepwatch::detail {

RunTable read_table(const std::filesystem::path& path, const ReadOptions& options) {
  if (is_run_directory(path)) return table_from_journals(path, options.warn);
  const File must_exist(path, File::Mode::read);
  throw ReadError(path.string() + ": there is no stepwatch run here");
}

}  // namespace stepwatch::detail
