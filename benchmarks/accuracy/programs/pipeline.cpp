// Sorts blocks of numbers on a stallwatch::Pipeline, in order, and stores them in batches. Options are NAME=NUMBER.
#include <algorithm>
#include <iostream>
#include <map>
#include <random>
#include <stallwatch/pipeline.hpp>

int main(int argc, char** argv) try {
  using Block = std::vector<std::uint32_t>;
  std::map<std::string, unsigned> options{{"sorters", 1}, {"storers", 1}, {"passes", 2}};
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc))
    options.at(word.substr(0, word.find('='))) = std::stoul(word.substr(word.find('=') + 1));

  stallwatch::Pipeline pipeline;
  auto blocks = pipeline.source("make", [left = 1000, random = std::mt19937()]() mutable -> std::optional<Block> {
    if (left-- == 0) return std::nullopt;
    Block block(20'000 + (random() % 10'000));
    std::ranges::generate(block, [&] { return static_cast<std::uint32_t>(random()); });
    return block;
  });
  const auto sort = [passes = options["passes"]](const Block& block) {
    Block sorted;
    for (unsigned pass = 0; pass < passes; ++pass) std::ranges::sort(sorted = block);
    return sorted;
  };
  auto sorted = pipeline.stage("sort", blocks, sort, {.replicas = options["sorters"], .ordered = true, .capacity = 16});
  auto batches = pipeline.batch("batch", sorted, 4, std::chrono::milliseconds(100));
  const auto store = [](const std::vector<Block>& batch) {
    std::this_thread::sleep_for(batch.size() * std::chrono::milliseconds(1));  // as if to a far store
  };
  pipeline.sink("store", batches, store, {.replicas = options["storers"]});
  std::cout << pipeline.run().bottleneck << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
