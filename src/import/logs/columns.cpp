#include "import/logs/columns.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "analysis/facts/metrics.hpp"
#include "base/text.hpp"

namespace stallwatch::logs {
namespace {

std::string without_marks(std::string_view name) {
  std::string bare = lowercase(name);
  std::erase_if(bare, [](char letter) { return std::string_view(" _-/.#()[]").contains(letter); });
  return bare;
}

bool is_one_of(std::string_view name, std::string_view spellings) {
  return std::ranges::contains(split(spellings, " "), without_marks(name));
}

Column look_up_column(std::string_view name) {
  static const auto columns = [] {
    const std::map<Column, std::string_view> names{
        {Column::global_step,
         "globalstep globalsteps currentstep currentsteps numupdates totaltimesteps timestepstotal timestepssofar "
         "numtimesteps totalenvsteps totalenvinteracts"},
        {Column::step,
         "step steps timestep timesteps trainstep trainsteps trainingstep trainingsteps optimizerstep envstep envsteps "
         "stepcount stepnumber stepnum stepno stepidx"},
        {Column::iteration, "iter iters itr iteration iterations trainingiteration globaliter currentiter iternum"},
        {Column::batch, "batch batchidx"},
        {Column::epoch, "epoch currentepoch epochnumber epochnum epochno epochidx"},
        {Column::total_steps, "totalsteps maxsteps maxiter maxiters"},
        {Column::date, "timestamp walltime date datetime unixtime unixtimestamp"},
        {Column::time, "time"},
        {Column::elapsed,
         "elapsedtime elapsed timeelapsed timetimeelapsed elapseds elapsedsec elapsedseconds elapsedtimes timetotals "
         "_runtime time_s"},
        {Column::runtime, "trainruntime"},
        {Column::mode, "mode phase split"},
        {Column::name, "name tag metric key"},
        {Column::value, "value"},
        {Column::rank, "rank"},
        {Column::ignored, "percentage remainingtime unnamed:0"}};
    std::map<std::string_view, Column> all;
    for (const auto& [column, spellings] : names) {
      for (const std::string_view each : split(spellings, " ")) all.emplace(each, column);
    }
    return all;
  }();
  const std::string bare = without_marks(name);
  auto known = columns.find(lowercase(name));
  if (known == columns.end()) known = columns.find(bare);
  return known != columns.end() ? known->second : bare.empty() ? Column::ignored : Column::metric;
}

}  // namespace

Column find_column(std::string_view name) {
  // Without its slash, a rate such as "iter/s" would read as a counter.
  if (lowercase(name).ends_with("/s")) return Column::metric;
  const Column column = look_up_column(name);
  const std::size_t slash = name.rfind('/');
  if (column != Column::metric || slash == std::string_view::npos) return column;
  const Column before = look_up_column(name.substr(0, slash));
  const Column after = look_up_column(name.substr(slash + 1));
  // The cells of "global_step/max_steps" hold both numbers.
  const bool names_a_total =
      after == Column::total_steps || is_one_of(name.substr(slash + 1), "total max steps epochs maxepochs totalepochs");
  if (is_counter(before) && names_a_total) return before;
  // "trainer/global_step" is the step, but "timing/step" is a duration.
  return after == Column::global_step ? after : Column::metric;
}

bool is_fallback_counter(std::string_view name) {
  return is_one_of(name, "totalsteps numsteps episode episodes update updates nupdates totalframes epochs");
}

bool marks_a_log(std::string_view name, Column column) {
  if (is_counter(column)) return column != Column::batch;
  return probable_name(name).ends_with("loss") || without_marks(name).ends_with("loss");
}

}  // namespace stallwatch::logs
