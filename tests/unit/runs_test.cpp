#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/folder.hpp"
#include "runs/secrets.hpp"
#include "runs/title.hpp"
#include "support.hpp"

namespace stallwatch::testing {
namespace {

std::string masked(const std::vector<std::string>& command) {
  return join(mask_secrets(command, {"MY_TOKEN=from-the-environment"}), "|");
}

TEST_CASE("secrets in a command line are masked") {
  CHECK(masked({"x", "--api-key", "s3", "--n", "1"}) == "x|--api-key|***|--n|1");
  CHECK(masked({"x", "--HF_Token=s 3", "wandb.apiKey=s3"}) == "x|--HF_Token=***|wandb.apiKey=***");
  CHECK(masked({"env", "AWS_SECRET_ACCESS_KEY=s3", "x"}) == "env|AWS_SECRET_ACCESS_KEY=***|x");
  CHECK(masked({"x", "postgres://me:s@3@db/a", "https://h/?a=1&token=s3&b=2"}) ==
        "x|postgres://***@db/a|https://h/?a=1&token=***&b=2");
  CHECK(masked({"x", "--api-keys", "s3", "--secret_key_id=s3", "db://u:s/3@h/a"}) ==
        "x|--api-keys|***|--secret_key_id=***|db://***@h/a");
  CHECK(masked({"curl", "-H", "Authorization: Bearer s3"}) == "curl|-H|Authorization: ***");
  CHECK(masked({"sh", "-c", "x --password 's 3' && TOKEN=s3 y"}) == "sh|-c|x --password '***' && TOKEN=*** y");
  CHECK(masked({"sh", "-c", "TOKEN=s3 y"}).starts_with("sh|-c|TOKEN=***"));
  CHECK(masked({"x", R"({"api_key": "s3", "n": 1})"}) == R"(x|{"api_key": "***", "n": 1})");
  CHECK(masked({"x", "hf_" + std::string(30, 'A'), "-z", "from-the-environment"}) == "x|***|-z|***");
}

TEST_CASE("settings that only sound like secrets stay readable") {
  const std::vector<std::string> command{"x", "--max-tokens", "100",    "--tokenizer=bert",       "--bypass",
                                         "1", "--no-auth",    "--fast", "hf_models_for_the_demo", "https://h/a@b"};
  CHECK(mask_secrets(command, {"PWD=hf_models_for_the_demo"}) == command);
}

TEST_CASE("a run is named after its script") {
  CHECK(job_title({"python", "-u", "jobs/embed.py", "-m", "x"}) == "embed");
  CHECK(job_title({"/usr/bin/python3", "-m", "pkg.train"}) == "pkg.train");
  CHECK(job_title({"ffmpeg", "-i", "in.mp4"}) == "ffmpeg");
  CHECK(job_title({"../.."}) == "run");
}

TEST_CASE_METHOD(Scratch, "a name never leaves the runs folder, and a second use gets a folder of its own") {
  for (const char* name : {"", "..", "../x", "/tmp/x", "a/b", ".hidden", "-rf", "a\nb", "\x1b[2J"})
    CHECK_THROWS_AS(create_run_folder(path, name), Error);
  CHECK(create_run_folder(path, "größe 1") == path / "größe 1");
  CHECK(create_run_folder(path, "größe 1") == path / "größe 1-2");
}

TEST_CASE("durations read as people write them") {
  for (const char* text : {"90", "90s", "1.5m", "1.5 Min", "1m30s", "90000ms", "00:01:30", "1 minute 30 seconds"})
    CHECK(parse_duration(text) == secs(90));
  for (const char* text : {"", "s", "-1s", "1:30", "1,5s", "nan", "inf", "1e400", "5 parsecs", "1m30"})
    CHECK_THROWS_AS(parse_duration(text), Error);
}

}  // namespace
}  // namespace stallwatch::testing
