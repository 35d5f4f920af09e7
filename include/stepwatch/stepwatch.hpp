// stepwatch: telemetry for model-training loops.
#pragma once

#include "stepwatch/flops.hpp"
#include "stepwatch/load.hpp"
#include "stepwatch/run.hpp"
#include "stepwatch/tokens.hpp"
#include "stepwatch/version.hpp"
