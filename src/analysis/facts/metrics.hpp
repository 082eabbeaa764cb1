// The metrics as a report shows them: one row for each name, and the usual four under their usual names.
#pragma once

#include <string_view>
#include <vector>

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// Hooks put this before what they read themselves, so that it does not mix with what the script logs.
inline constexpr std::string_view kAutomatic = "auto/";
inline constexpr std::string_view kAutomaticLoss = "auto/loss";

// "loss", "eval_loss", "lr" or "grad_norm" for a name such as "train/Learning-Rate". Empty for any other metric.
std::string_view usual_name(std::string_view name);
// Also recognizes names that mean one of those four only if no metric has its usual name, such as "total_loss".
std::string_view probable_name(std::string_view name);
// Returns whether the metric is a training loss or one of its terms, such as "train/box_loss".
bool is_a_loss_term(std::string_view name);

// Ranks are not averaged: each metric is that of the lowest rank that has it.
std::map<std::string, const MetricTotals*> name_metrics(const std::vector<MetricTotals>& all);
void add_metrics(Measurements& measured, const Totals& whole);

}  // namespace stallwatch
