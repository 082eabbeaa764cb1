#include <algorithm>

#include "analysis/facts/graph.hpp"
#include "analysis/facts/pipeline.hpp"
#include "support.hpp"

namespace stallwatch::testing {
namespace {

struct Ranked {
  explicit Ranked(Job& job) : pipeline(measure_pipeline(job.totals(), job.totals())) {
    std::vector<const StageReport*> stages;
    stages.reserve(pipeline.stages.size());
    for (const StageReport& stage : pipeline.stages) stages.push_back(&stage);
    if (const StageReport* most = most_pressed(stages)) blamed = most->name;
  }
  const StageReport& operator[](const std::string& name) const {
    return *std::ranges::find(pipeline.stages, name, &StageReport::name);
  }

  PipelineReport pipeline;
  std::string blamed;
};

TEST_CASE("the stage between a full and an empty channel has the highest pressure") {
  Job job;
  for (const char* name : {"source", "mid", "sink"}) job.stage(name, 1);
  job.channel("source", "mid", 95);
  job.channel("mid", "sink", 2);
  const Ranked ranked(job);
  CHECK(ranked.blamed == "mid");
  CHECK(*ranked["mid"].pressure == Approx(93));
  CHECK(*ranked["source"].pressure == Approx(5));
  CHECK(*ranked["sink"].pressure == Approx(2));
}

TEST_CASE("time spent inside a stage does not rank it") {
  Job job(730);
  job.stage("source", 77).alive_ns = secs(728);
  StageTotals& detector = job.stage("detector", 35);
  detector.alive_ns = secs(35);
  detector.helper_cpu_ns = secs(445);
  job.stage("sink", 1);
  job.channel("source", "detector", 99, 5132);
  job.channel("detector", "sink", 1, 5129);
  const Ranked ranked(job);
  CHECK(ranked.blamed == "detector");
  CHECK(*ranked["source"].exec_ms_per_item > 10 * *ranked["detector"].exec_ms_per_item);
  CHECK(*ranked["detector"].stall_ms_per_item == 0);
}

TEST_CASE("a source counts as full at its input") {
  Job job;
  job.stage("source", 1);
  job.stage("mid", 1);
  job.channel("source", "mid", 1);
  const Ranked ranked(job);
  CHECK(ranked.blamed == "source");
  CHECK(ranked["source"].in_fill_pct == 100);
}

TEST_CASE("a sink counts as empty at its output") {
  Job job;
  job.stage("mid", 1);
  job.stage("sink", 1);
  job.channel("mid", "sink", 98);
  const Ranked ranked(job);
  CHECK(ranked.blamed == "sink");
  CHECK(ranked["sink"].out_fill_pct == 0);
}

TEST_CASE("a join goes by its emptiest input and its fullest output") {
  Job job;
  for (const char* name : {"a", "b", "join", "c", "d"}) job.stage(name, 1);
  job.channel("a", "join", 99);
  job.channel("b", "join", 4);
  job.channel("join", "c", 10);
  job.channel("join", "d", 80);
  const Ranked ranked(job);
  CHECK(*ranked["join"].in_fill_pct == Approx(4));
  CHECK(*ranked["join"].out_fill_pct == Approx(80));
  CHECK(*ranked["join"].pressure < 0);
}

TEST_CASE("times for each item and shares of the wall time") {
  Job job(50);
  StageTotals& work = job.stage("work", 30);
  work.alive_ns = secs(40);
  work.task_items = 100;
  job.stage("other", 10);
  const Ranked ranked(job);
  const StageReport& stage = ranked["work"];
  CHECK(*stage.cpu_ms_per_item == Approx(300));
  CHECK(*stage.exec_ms_per_item == Approx(400));
  CHECK(*stage.stall_ms_per_item == Approx(100));
  CHECK(stage.cpu_share == Approx(0.6));
  CHECK(stage.exec_share == Approx(0.8));
  CHECK(*stage.cpu_pct_of_pipeline == Approx(75));
  CHECK_FALSE(ranked["other"].cpu_ms_per_item);
}

TEST_CASE("a stage that never ran is never blamed") {
  Job job;
  job.stage("asleep");
  CHECK(Ranked(job).blamed.empty());
  job.stage("ran", 1);
  CHECK(Ranked(job).blamed == "ran");
}

TEST_CASE("a channel's name can declare its edge") {
  Job job;
  job.stage("detector", 1);
  job.stage("aligner", 1);
  job.channel("", "", 90).name = "detector:2 → aligner:1";
  job.channel("", "", 90).name = "not an edge";
  const Ranked ranked(job);
  REQUIRE(ranked.pipeline.channels.size() == 2);
  CHECK(ranked.pipeline.channels[0].producers == std::vector<std::string>{"detector"});
  CHECK(ranked.pipeline.channels[0].consumers == std::vector<std::string>{"aligner"});
  CHECK_FALSE(joins_stages(ranked.pipeline.channels[1]));
  CHECK(ranked.blamed == "aligner");
  CHECK(declared_edge("a:0->b:1") == std::pair<std::string, std::string>{"a", "b"});
  CHECK_FALSE(declared_edge(":0 → :1"));
}

TEST_CASE("an unbounded queue has no fill, and goes by how often its consumer finds it empty") {
  for (const double starved_s : {0.0, 9.0}) {
    Job job;
    job.stage("source", 1);
    job.stage("sink", 1, starved_s);
    job.channel("source", "sink", 3).capacity = 0;
    const Ranked ranked(job);
    CHECK_FALSE(ranked.pipeline.channels[0].mean_fill_pct);
    CHECK(ranked.blamed == (starved_s == 0 ? "sink" : "source"));
  }
}

TEST_CASE("a deep channel that is still filling points at its consumer") {
  Job job;
  job.stage("source", 10);
  job.stage("sink", 10);
  job.channel("source", "sink", 5);
  job.totals().links.back().puts = 200;
  CHECK(Ranked(job).blamed == "sink");
}

TEST_CASE("a stage that only sends end markers is no producer") {
  Job job;
  for (const char* name : {"main", "source", "sink"}) job.stage(name, 1);
  job.channel("source", "sink", 50);
  job.totals().links.push_back({.channel = 1, .stage = "main", .puts = 1});
  CHECK(Ranked(job).pipeline.channels.at(0).name == "source->sink");
}

}  // namespace
}  // namespace stallwatch::testing
