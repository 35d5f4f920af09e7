#include "launch/roll.hpp"

#include <sstream>

#include "support/host.hpp"

namespace stepwatch::detail {

Roll::Roll()
    : runs_(std::filesystem::temp_directory_path() / ("stepwatch-" + std::to_string(random_id()))) {
}

OpenedRun Roll::last_run() {
  OpenedRun run;
  std::istringstream runs(runs_.file().read_all());
  for (std::int64_t process = 0;
       runs >> process && runs.get() == 0 && std::getline(runs, run.dir, '\0');)
    run.processes.insert(process);

  std::istringstream uploads(uploads_.read_all());
  const auto read = [&](std::string& field) { return !std::getline(uploads, field, '\0').fail(); };
  for (OpenedRun each;
       read(each.dir) && read(each.url) && read(each.upload.python) && read(each.upload.program);) {
    if (each.dir != run.dir) continue;
    run.url = each.url;
    run.upload = each.upload;
  }
  return run;
}

}  // namespace stepwatch::detail
