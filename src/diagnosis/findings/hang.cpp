// A stretch without progress. One stuck rank makes all the others wait and raise alarms too, so
// alarms that overlap are one finding, which names the rank that was not waiting.
#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/findings/finders.hpp"
#include "metrics/statistics.hpp"
#include "support/formatting.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {
namespace {

// Higher for a rank that is more likely the cause than a victim.
int suspicion(const RecordedHang& hang) {
  if (hang.silent) return 4;
  if (hang.phase == "data") return 3;
  if (hang.on_device || hang.phase == "sync" || hang.phase == "backward") return 0;
  return hang.phase.empty() ? 1 : 2;
}

std::string hang_advice(const RecordedHang& hang, bool named) {
  if (hang.silent) return "Its process died or was frozen: read that rank's log and its host's.";
  if (hang.phase == "data") {
    return "Check the loader's workers and the storage that they read; py-spy dump shows where a "
           "live process is stuck.";
  }
  if (!named) {
    return "No rank stands out. Check the network, and that all ranks make the same collective "
           "calls. Timing the loader (run.data) and the phase \"sync\" would tell who waits for "
           "whom.";
  }
  if (hang.on_device)
    return "The device never finished its work: check its health and the kernel log.";
  return "Take a stack dump of the process while it is stuck, with py-spy dump or gdb.";
}

void explain_hang(DiagnosisContext& context, const RecordedHang& hang, double length_s) {
  if (const auto found = context.pauses.find(pause_class(hang.phase));
      found != context.pauses.end()) {
    found->second.time_s -= length_s;
  }
  UnexplainedTime& steps = context.steps;
  const double usual_s =
      median(sample_of(steps.rows.size(), [&](auto i) { return steps.rows[i].time_s; }));
  const auto [first, last] = steps.rows_of(hang.step - 1, hang.step + 1);
  for (std::size_t i = first; i < last; ++i) {
    if (steps.rows[i].attempt != hang.attempt) continue;
    context.explain(steps, i, steps.rows[i].time_s - usual_s);
  }
}

Finding hang_finding(DiagnosisContext& context, std::span<const RecordedHang> alarms) {
  const auto order = [](const RecordedHang& hang) {
    return std::pair(suspicion(hang), -hang.step);
  };
  const RecordedHang& cause = *std::ranges::max_element(alarms, {}, order);
  std::vector<std::int64_t> alike;
  for (const RecordedHang& hang : alarms) {
    if (order(hang) == order(cause)) alike.push_back(hang.rank);
  }
  std::ranges::sort(alike);
  const int ranks = context.run.ranks;
  const bool named = ranks == 1 || (suspicion(cause) > 0 && std::ssize(alike) * 2 <= ranks);
  const double length_s = std::ranges::max(alarms, {}, &RecordedHang::length_s).length_s;
  const bool recovered = std::ranges::all_of(alarms, &RecordedHang::recovered);
  explain_hang(context, cause, length_s);

  Finding finding{.kind = "hang", .cost_s = length_s, .phase = cause.phase, .step = cause.step};
  if (named) finding.rank = static_cast<int>(alike.front());
  std::string who = named ? listed("Rank", alike) : counted(std::ssize(alike), "rank");
  if (ranks == 1) who = "The run";
  const std::string where = fmt::format(
      "{}at step {}", cause.phase.empty() ? "" : "in \"" + cause.phase + "\" ", cause.step);
  finding.verdict = fmt::format("{} {} {}.", who, cause.silent ? "went silent" : "hung", where);
  finding.text =
      fmt::format("{} made no progress {} for {}{}, and {}.", who, where, human_duration(length_s),
                  cause.on_device ? ", waiting for the device" : "",
                  recovered ? "then went on" : "did not recover");
  if (const auto others = std::ssize(alarms) - std::ssize(alike); others > 0) {
    finding.text += fmt::format(" {} waited.", counted(others, "other rank"));
  }
  finding.advice = hang_advice(cause, named);
  finding.marks = {cause.step};
  return finding;
}

}  // namespace

void find_hang(DiagnosisContext& context) {
  std::vector<RecordedHang> hangs = context.run.hangs;
  std::ranges::sort(hangs, {}, [](const RecordedHang& hang) {
    return std::pair(hang.attempt, hang.begin_unix_s);
  });
  for (auto first = hangs.begin(); first != hangs.end();) {
    const auto last = std::find_if(first + 1, hangs.end(), [&](const RecordedHang& hang) {
      return hang.attempt != first->attempt ||
             hang.begin_unix_s > first->begin_unix_s + 0.9 * first->length_s;
    });
    context.findings.push_back(hang_finding(context, {first, last}));
    first = last;
  }
}

}  // namespace stepwatch::detail
