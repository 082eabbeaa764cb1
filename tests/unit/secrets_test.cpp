#include "runs/secrets.hpp"

#include <memory>

#include "runs/output_file.hpp"
#include "support.hpp"
#include "targets/patterns.hpp"

namespace stallwatch::testing {
namespace {

TEST_CASE("a value is masked whole, however it overlaps with others and with shapes") {
  Secrets secrets({"A_KEY=abcdefgh", "B_KEY=efghijkl", "DB_PASSWORD=two words&more", "API_KEY_2=the-second"});
  CHECK(secrets.mask_message("abcdefghijkl, x password=two words&more, the-second") == "***, x password=*** ***");
}

TEST_CASE("a value beyond ASCII is masked as JSON and as bytes, also under a deployment's name") {
  Secrets secrets({"API_KEY_PROD=p\xc3\xa4ss-12345"});
  CHECK(secrets.mask_output(R"("p\u00e4ss-12345" b'p\xc3\xa4ss-12345')") == R"("***" b'***')");
}

TEST_CASE("each line of a long secret is masked by itself") {
  Secrets secrets({"SIGNING_KEY=the-first-long-line\nthe-second-long-line\n"});
  CHECK(secrets.mask_output("[0] the-first-long-line\n[0] the-second-long-line\n") == "[0] ***\n[0] ***\n");
}

TEST_CASE("a variable that code sets in the command is masked") {
  CHECK(Secrets().mask_message(R"(os.environ["A_KEY"] = "s3"; os.environ.setdefault('B_KEY', 's3'); f("key", "x"))") ==
        R"(os.environ["A_KEY"] = "***"; os.environ.setdefault('B_KEY', '***'); f("key", "x"))");
}

TEST_CASE("output keeps what only sounds secret, and loses what looks like a key") {
  Secrets secrets({"MAX_TOKEN=4096", "USE_AUTH=true", "TOKENIZERS_PARALLELISM=false"});
  const std::string log =
      "Missing key: layer1.0.conv1.weight\n{'eos_token': '</s>', 'max_token': 4096} true false\n"
      "hf_llama2_7b_checkpoints ssh://git@host/a\nPassword: \n";
  CHECK(secrets.mask_output(log) == log);
  CHECK(secrets.mask_output("token=q7Zk29fLx81mWp a\npassword: cat\ndb://me:pw@h hf_" + std::string(30, 'A')) ==
        "token=*** a\npassword: ***\ndb://***@h ***");
}

TEST_CASE("a key among the arguments is masked where the job prints it") {
  Secrets secrets;
  secrets.add_command({"train", "--api-key", "q7Zk29fLx81mWp", "--sort-key", "timestamp"});
  CHECK(secrets.mask_output("q7Zk29fLx81mWp timestamp") == "*** timestamp");
}

TEST_CASE("a stream that is split at any place leaks no secret and loses nothing else") {
  Secrets secrets({"A_KEY=abcabcabd", "B_KEY=abd-12345"});
  const std::string text = "x abcabcabcabd-12345 abc y";
  for (std::size_t arrived = 0; arrived <= text.size(); ++arrived) {
    const std::size_t split = secrets.place_to_split(text.substr(0, arrived), arrived);
    CHECK(secrets.mask_output(text.substr(0, split)) + secrets.mask_output(text.substr(split)) == "x abc*** abc y");
  }
}

TEST_CASE("a secret that changes all the time does not push out the others") {
  const auto table = std::make_unique<SharedSecrets>();
  Secrets secrets;
  secrets.follow(*table);
  table->add("LASTING_KEY=lasting-value");
  for (int turn = 0; turn < 3000; ++turn) {
    const std::string value = "value-" + std::to_string(10000 + turn);
    table->add("CHANGING_KEY=" + value);
    REQUIRE(secrets.mask_name(value + " lasting-value") == "*** ***");
  }
}

TEST_CASE_METHOD(Scratch, "a copy of a capped output can go on from any offset") {
  OutputWriter original(path / "original");
  OutputWriter copy(path / "copy");
  const auto catch_up = [&] {
    for (OutputPiece piece;
         !(piece = read_output(path / "original", output_end(path / "copy"), 3 << 20)).bytes.empty();) {
      copy.skip_to(piece.offset);
      copy.append(piece.bytes);
    }
  };
  std::size_t written = 0;
  for (const auto& [mebibytes, letter] : {std::pair{1, 'a'}, {40, 'b'}, {15, 'c'}}) {
    original.append(std::string(mebibytes << 20, letter));
    written += mebibytes << 20;
    catch_up();
    for (const char* name : {"original", "copy"}) {
      CHECK(std::filesystem::file_size(path / name) <= kOutputCap);
      CHECK(output_end(path / name) == written);
      CHECK(read_output(path / name, 0, 1).bytes == "a");
      CHECK(read_output(path / name, written - 1, 9).bytes == std::string(1, letter));
    }
  }
}

TEST_CASE_METHOD(Scratch, "a pattern matches the same names in a list and on the disk") {
  const std::vector<std::string> files{".c.pt", "a.pt", "out/b.pt", "out/deep/d.pt", "out/e.txt", "run[1]/f"};
  for (const std::string& file : files) write(file, "");
  std::filesystem::create_directory_symlink("..", path / "out/loop");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"*.pt", "110000"},   {"**/*.pt", "111100"},   {"out/**/*.pt", "001100"}, {"./out/", "001110"},
      {"out/**", "001110"}, {"o?t/*.txt", "000010"}, {"run[1]", "000001"},      {"deep", "000000"}};
  for (const auto& [pattern, expected] : cases) {
    const auto found = targets::find_matches(path, pattern);
    std::string in_list;
    std::string on_disk;
    for (const std::string& file : files) {
      const auto covers = [&](const std::filesystem::path& each) {
        return (file + '/').starts_with(each.string() + '/');
      };
      in_list += targets::matches(pattern, file) ? '1' : '0';
      on_disk += std::ranges::any_of(found, covers) ? '1' : '0';
    }
    CAPTURE(pattern);
    CHECK(in_list == expected);
    CHECK(on_disk == expected);
  }
}

}  // namespace
}  // namespace stallwatch::testing
