// libFuzzer's entry points, for the target that STALLWATCH_FUZZ names. Built without it, this tries the files given.
#include <map>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "system/files.hpp"
#include "targets.hpp"

namespace {

using namespace stallwatch;

const std::string& target() {
  static const std::string name = environment_variable("STALLWATCH_FUZZ");
  return name;
}

std::filesystem::path empty_folder() {
  const auto folder = std::filesystem::temp_directory_path() / ("fuzz-" + std::to_string(getpid()));
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  return folder;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::map<std::string, decltype(&fuzz::read_ring)> kTargets{
      {"ring", fuzz::read_ring},     {"run", fuzz::read_run_file},    {"logs", fuzz::import_file},
      {"traces", fuzz::import_file}, {"events", fuzz::import_events}, {"words", fuzz::read_words}};
  try {
    kTargets.at(target())({data, size}, empty_folder());
  } catch (const Error& refusal) {
#ifndef STALLWATCH_LIBFUZZER
    std::printf("refused: %s\n", refusal.what());
#endif
  }
  return 0;
}

#ifdef STALLWATCH_LIBFUZZER
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  if (target() != "run") return LLVMFuzzerMutate(data, size, most);
  const auto mutate = [](std::string& bytes) {
    const std::size_t before = bytes.size();
    bytes.resize(before + 16);
    bytes.resize(LLVMFuzzerMutate(bytes.data(), before, bytes.size()));
  };
  return fuzz::mutate_run_file({data, size}, seed, empty_folder(), mutate).copy(data, most);
}
#else
int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) {
    const std::string bytes = read_file(argv[index]).value();
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
#endif
