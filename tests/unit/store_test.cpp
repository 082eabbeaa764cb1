#include <algorithm>
#include <random>

#include "analysis/analyze.hpp"
#include "base/error.hpp"
#include "store/detail_store.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"
#include "store/schema.hpp"
#include "store/summary_writer.hpp"
#include "support.hpp"
#include "system/files.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::testing {
namespace {

Totals interval_number(int number) {
  Job job(1);
  job.stage("read", 0.25, 0, 0.75);
  job.stage("work", 1);
  job.channel("read", "work", 90, 10);
  Totals totals = job.totals();
  totals.begin_ns = secs(number);
  totals.end_ns = secs(number + 1);
  totals.job.events = 1;
  totals.ranges.push_back({.name = "span", .count = 1, .total_ns = 5000});
  totals.ranges[0].durations.add(5000);
  totals.metrics.push_back({.name = "loss", .count = 1, .last = 0.5});
  return totals;
}

struct StoredRun : Scratch {
  explicit StoredRun(int intervals = 4) {
    SummaryWriter writer(summary);
    const auto written = [&] { ends.push_back(std::filesystem::file_size(summary)); };
    written();
    writer.write(RunStart{.name = "job", .command = {"python", "x.py"}, .usd_per_hour = 2.5});
    written();
    for (int i = 0; i < intervals; ++i) {
      writer.write(interval_number(i));
      written();
    }
    writer.write(RunEnding{.wall_ns = secs(intervals), .exit_code = 0}, {});
    written();
    bytes = *read_file(summary);
  }

  std::filesystem::path summary = path / "host.summary";
  std::vector<std::size_t> ends;  // of the header, the start, each interval and the ending
  std::string bytes;
};

TEST_CASE_METHOD(StoredRun, "a run reads back as it was written") {
  const Run run = read_run(summary);
  CHECK(run.start.command == std::vector<std::string>{"python", "x.py"});
  CHECK(run.start.usd_per_hour == 2.5);
  REQUIRE(run.intervals.size() == 4);
  CHECK(run.intervals[3] == interval_number(3));
  CHECK(run.ending->exit_code == 0);
  CHECK(run.missing.empty());
}

TEST_CASE_METHOD(StoredRun, "a file cut at any byte gives the blocks before the cut") {
  for (std::size_t size = ends[0]; size < bytes.size(); ++size) {
    write("host.summary", bytes.substr(0, size));
    const Run run = read_run(summary);
    const auto whole = std::ranges::count_if(ends, [&](std::size_t end) { return end <= size; });
    REQUIRE(std::ssize(run.intervals) == std::max<std::ptrdiff_t>(whole - 2, 0));
    REQUIRE(run.damaged_blocks == (std::ranges::contains(ends, size) ? 0 : 1));
    REQUIRE(analyze(run).run.state == "lost");
    REQUIRE_FALSE(run.missing.empty());
  }
  for (std::size_t size = 0; size < ends[0]; ++size)
    CHECK_THROWS_AS(read_run(write("host.summary", bytes.substr(0, size))), Error);
}

TEST_CASE_METHOD(StoredRun, "damage to any byte costs only its block, and is reported") {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 0x10;
    const Run run = read_run(write("host.summary", damaged));
    const auto block = std::ranges::upper_bound(ends, at) - ends.begin();
    REQUIRE(run.start.command.empty() == (block == 1));
    REQUIRE(run.intervals.size() == (block >= 2 && block <= 5 ? 3 : 4));
    REQUIRE(run.ending.has_value() == (block != 6));
    REQUIRE(run.damaged_blocks == 1);
    REQUIRE_FALSE(run.missing.empty());
  }
}

TEST_CASE_METHOD(StoredRun, "a lost interval is named by its time") {
  const Run run = read_run(write("host.summary", bytes.substr(0, ends[2]) + bytes.substr(ends[3])));
  CHECK(run.missing == std::vector<std::string>{"the recording from 1.0 s to 2.0 s is missing"});
}

TEST_CASE_METHOD(StoredRun, "a half-written block is no damage while the file still grows") {
  write("host.summary", bytes.substr(0, bytes.size() - 5));
  BlockWriter recorder(summary);
  recorder.mark_live();
  const Run run = read_run(summary);
  CHECK(run.live);
  CHECK(run.damaged_blocks == 0);
  CHECK(run.missing.empty());
}

TEST_CASE_METHOD(StoredRun, "blocks, tables and columns from a later version are passed over") {
  CellWriter payload;
  begin_table(payload, 99, 1, 1);
  payload.put(std::string_view("?"));
  begin_table(payload, Schema<Note>::id, 1, 4);
  for (const std::string_view column : {"\x02", "\x01", "\x02hi", "new"}) payload.put(column);
  BlockWriter writer(summary);
  writer.append({.kind = static_cast<BlockKind>(200)}, "anything");
  writer.append({.kind = BlockKind::log}, payload.bytes());
  const Run run = read_run(summary);
  CHECK(run.notes.at(0).text == "hi");
  CHECK(run.damaged_blocks == 0);
}

TEST_CASE("a long run opens from its roll-ups, and loses nothing by it") {
  const StoredRun stored(6410);
  const Run run = read_run(stored.summary);
  CHECK(run.intervals.size() == 200 + 10);
  CHECK(analyze(run).quality.events == 6410);
  const Run excerpt = read_run(stored.summary, {.from = secs(5), .to = secs(4005)});
  CHECK(excerpt.intervals.size() < 200);
  CHECK(analyze(excerpt).quality.events == 4000);
  CHECK(excerpt.missing.empty());
}

TEST_CASE_METHOD(Scratch, "a payload that is whole but senseless never gets past the reader") {
  const Totals totals = interval_number(0);
  CellWriter sound;
  put_table(sound, std::vector{totals.job});
  put_table(sound, totals.stages);
  put_table(sound, totals.channels);
  put_table(sound, totals.links);
  put_table(sound, totals.ranges);
  std::mt19937 random(3);
  int refused = 0;
  for (int round = 0; round < fuzz_rounds(1000); ++round) {
    std::string payload = sound.bytes();
    for (int i = 0; i < 2; ++i) payload[random() % payload.size()] = static_cast<char>(random());
    std::filesystem::remove(path / "f.summary");
    BlockWriter(path / "f.summary").append({.kind = BlockKind::interval, .end_ns = kSecond}, payload);
    const Report report = analyze(read_run(path / "f.summary"));
    REQUIRE(render_json(report).starts_with('{'));
    REQUIRE_FALSE(render_text(report, {}).contains('\x1b'));
    refused += static_cast<int>(report.quality.damaged_blocks);
  }
  CHECK(refused > 0);
  CHECK(refused < fuzz_rounds(1000));
}

TEST_CASE_METHOD(Scratch, "single events read back exactly, with their names") {
  Names names;
  std::mt19937_64 random(4);
  const NameId name = names.intern("span");
  std::vector<Event> events;
  for (Nanos time = 0; events.size() < 5000; time += static_cast<Nanos>(random() >> (24 + (random() % 40)))) {
    const auto kind = static_cast<Kind>(1 + (random() % 21));
    events.push_back({time, kind,
                      subject_is_name(kind) ? name : static_cast<std::uint32_t>(random() >> (32 + (random() % 32))),
                      static_cast<std::uint32_t>(random() >> (32 + (random() % 32)))});
  }
  DetailWriter writer(path / "host.summary", names);
  writer.add({.id = {.pid = 5, .tid = 6}, .stage = name}, events);
  writer.flush();
  Names read_names;
  std::vector<ThreadEvents> read;
  DetailReader(path / "host.summary", read_names).read({.events = [&](const ThreadEvents& thread) {
    read.push_back(thread);
  }});
  REQUIRE(read.size() == 1);
  CHECK(read[0].events == events);
  CHECK(read_names[read[0].thread.stage] == "span");
}

TEST_CASE_METHOD(Scratch, "past its budget the detail is thinned evenly, and keeps the first and the latest") {
  constexpr std::int64_t kBudget = 64'000;
  constexpr Nanos kBlocks = 1000;
  const Names names;
  DetailWriter writer(path / "host.summary", names, kBudget);
  std::mt19937 random(5);
  for (Nanos block = 0; block < kBlocks; ++block) {
    std::vector<Event> events(250);
    for (Event& event : events) event = {block, Kind::cpu, 0, static_cast<std::uint32_t>(random())};
    writer.add({}, events);
    writer.flush();
    REQUIRE(writer.bytes_on_disk() <= kBudget);
  }
  Names read_names;
  std::vector<Nanos> kept;
  DetailReader reader(path / "host.summary", read_names);
  reader.read({.events = [&](const ThreadEvents& thread) { kept.push_back(thread.events[0].time); }});
  CHECK(reader.has_gap());
  CHECK(kept.front() == 0);
  CHECK(kept.back() == kBlocks - 1);
  for (std::size_t i = 1; i < kept.size(); ++i) CHECK(kept[i] - kept[i - 1] < 3 * kBlocks / std::ssize(kept));
}

}  // namespace
}  // namespace stallwatch::testing
