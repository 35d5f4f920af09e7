// One function for each kind of finding. docs/diagnosis.md states their thresholds.
#pragma once

#include "analysis/inquiry.hpp"

namespace stepwatch::detail {

void find_nonfinite(Inquiry& inquiry);
void find_hang(Inquiry& inquiry);
void find_recompile(Inquiry& inquiry);
void find_gc(Inquiry& inquiry);
void find_periodic(Inquiry& inquiry);
void find_imbalance(Inquiry& inquiry);
void find_straggler(Inquiry& inquiry);
void find_shift(Inquiry& inquiry);
void find_input_bound(Inquiry& inquiry);
void find_spike(Inquiry& inquiry);
void find_pause_heavy(Inquiry& inquiry);

}  // namespace stepwatch::detail
