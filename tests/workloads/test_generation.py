"""transformers' `generate`: exact counts, no harm, and the verdicts of recorded runs."""

import json
from pathlib import Path

import pytest
from support import PYTHON, recorded

# These are of a distilgpt2 pipeline with batches of 8, on two cores.
RUNS = Path(__file__).parent / "runs"
MODELS = """
import json, sys, time, torch, transformers as hf
torch.manual_seed(0)
hf.logging.set_verbosity_error()
def gpt2(layers=1, width=16, vocabulary=12, **options):
    ends = {"bos_token_id": 1, "eos_token_id": 2}
    config = hf.GPT2Config(n_layer=layers, n_embd=width, n_head=2, vocab_size=vocabulary, **ends)
    return hf.GPT2LMHeadModel(config).eval()
prompts = torch.tensor([[0, 0, 5, 6], [3, 4, 5, 6], [0, 7, 8, 9]])
padded = {"attention_mask": (prompts != 0).long(), "pad_token_id": 0}
"""

EVERY_KIND = """
prompt_tokens = generated = requests = 0
def count(given, answers):
    global prompt_tokens, generated, requests
    print(answers.tolist())
    prompt_tokens, requests = prompt_tokens + given, requests + 1
    generated += sum(row.index(2) + 1 if 2 in row else len(row) for row in answers.tolist())
class Printer:
    def put(self, tokens): print(tokens.tolist())
    def end(self): print("end")

model = gpt2()
count(9, model.generate(prompts, do_sample=True, max_new_tokens=20, **padded)[:, 4:])
count(9, model.generate(prompts, do_sample=True, num_return_sequences=2, max_new_tokens=9, **padded)[:, 4:])
beams = model.generate(input_ids=prompts, num_beams=3, max_new_tokens=6, return_dict_in_generate=True, **padded)
count(9, beams.sequences[:, 4:])
count(4, model.generate(prompts[1:2], max_new_tokens=7, streamer=Printer(), pad_token_id=0)[:, 4:])
count(4, model.generate(prompts[1:2], max_new_tokens=9, assistant_model=gpt2(), pad_token_id=0)[:, 4:])
sizes = dict(vocab_size=12, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
t5 = hf.T5ForConditionalGeneration(hf.T5Config(eos_token_id=2, decoder_start_token_id=0, **sizes)).eval()
count(9, t5.generate(prompts, do_sample=True, max_new_tokens=15, **padded)[:, 1:])
sizes = dict(vocab_size=12, num_mel_bins=4, d_model=8, max_source_positions=5, encoder_layers=1, decoder_layers=1)
ends = dict(pad_token_id=0, bos_token_id=1, eos_token_id=2, decoder_start_token_id=1, begin_suppress_tokens=None)
config = hf.WhisperConfig(encoder_attention_heads=2, decoder_attention_heads=2, **sizes, **ends)
whisper = hf.WhisperForConditionalGeneration(config).eval()
count(2, whisper.generate(torch.rand(2, 4, 10), min_new_tokens=5, max_new_tokens=5))
import tokenizers
words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(each): each for each in range(12)}, "0"))
words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
pipeline = hf.pipeline("text-generation", model, tokenizer=hf.PreTrainedTokenizerFast(tokenizer_object=words))
(answer,) = pipeline("4 5 6", max_new_tokens=6, do_sample=False, return_tensors=True)
count(3, torch.tensor([answer["generated_token_ids"][3:]]))
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(3) as threads:
    for answers in threads.map(lambda _: model.generate(prompts, max_new_tokens=8, **padded), range(6)):
        count(9, answers[:, 4:])
try:
    model.generate(prompts, max_new_tokens=-1)
except ValueError as error:
    print(error)
print(json.dumps([requests, prompt_tokens, generated]))
"""


def test_tokens_are_counted_exactly_in_every_kind_of_decoding_and_the_job_is_unchanged(sw):
    bare = sw.same_as_bare(PYTHON, sw.script(MODELS + EVERY_KIND))
    assert bare.returncode == 0, bare.stderr
    report = sw.report()
    generation = report["generation"]
    counts = [generation[key] for key in ("requests", "prompt_tokens", "generated_tokens")]
    assert counts == json.loads(bare.stdout.splitlines()[-1])
    assert "hook" not in report.unseen
    assert generation["kv_cache_mib"] > 0
    assert report["run"]["settings"]["uses_pipeline"]
    assert generation["line"]["file"].endswith("job.py")


def test_a_profile_times_the_products_for_other_batch_sizes_and_changes_no_token(sw):
    source = """
import glob, os
model, answers = gpt2(), set()
is_profiled = False
while not is_profiled:
    is_profiled = bool(glob.glob(os.environ["STALLWATCH_HOME"] + "/*/*.trace"))
    torch.manual_seed(1)
    answers.add(str(model.generate(prompts, do_sample=True, min_new_tokens=50, max_new_tokens=50, **padded).tolist()))
print(len(answers))
"""
    assert sw("run", "--quiet", "--profile", "--", PYTHON, sw.script(MODELS + source)).stdout == "1\n"
    report = sw.report()
    assert report["generation"]["generated_tokens"] == 150 * report["generation"]["requests"]
    assert ("product_ms" in report["run"]["settings"], report["profile"] is not None) == (True, True)


def test_set_switches_the_cache_on(sw):
    source = MODELS + "gpt2().generate(prompts, use_cache=False, min_new_tokens=300, max_new_tokens=300, **padded)"
    report = sw.record(source, options=["--set", "use_cache=on"])
    assert [each["took_effect"] for each in report["run"]["applied"]] == [True]
    assert report["generation"]["kv_cache_mib"] == pytest.approx(2 * 3 * 303 * 16 * 4 / 2**20, rel=0.01)


BATCHES = """
model, size, options = gpt2(4, 256, 8000), int(sys.argv[1]), eval(sys.argv[2])
texts = torch.randint(3, 8000, (16, 24))
began = time.perf_counter()
for ids in texts.split(size):
    mask = torch.ones_like(ids)
    model.generate(ids, attention_mask=mask, min_new_tokens=48, max_new_tokens=48, pad_token_id=0, **options)
print(16 * 48 / (time.perf_counter() - began))
"""


def record_batches(sw, name, size, options="{}", source=""):
    script = sw.script(MODELS + source + BATCHES)
    done = sw("run", "--quiet", "--name", name, "--price", "3.6", "--", PYTHON, script, str(size), options)
    return sw.report(name), float(done.stdout)


@recorded
def test_one_prompt_at_a_time_is_a_small_batch_and_compare_goes_by_tokens(sw):
    (one, one_per_s), (many, many_per_s) = (record_batches(sw, f"b{size}", size) for size in (1, 16))
    assert (one.verdict, many.causes) == (("small_batch", "generate"), [])
    assert one["throughput"]["unit"] == "token"
    assert one["generation"]["tokens_per_s"] == pytest.approx(one_per_s, rel=0.03)
    assert one["generation"]["usd_per_million_tokens"] == pytest.approx(1000 / one_per_s, rel=0.03)
    (fix,) = one["fixes"]
    assert (fix["change"], fix["basis"]) == ("batch_size=16", "estimated")
    assert fix["low"] < many_per_s / one_per_s < fix["high"]
    assert json.loads(sw("whatif", "b1", "batch_size=16", "--json").stdout)["speedup"] == pytest.approx(fix["speedup"])
    compared = json.loads(sw("compare", "b1", "b16", "--json").stdout)
    assert (compared["unit"], compared["speedup"]) == ("token", pytest.approx(many_per_s / one_per_s, rel=0.05))
    assert "first token" in sw("top", "b1", "--once").stdout


@recorded
def test_a_cache_that_is_off_is_the_verdict(sw):
    report, _ = record_batches(sw, "off", 16, "{'use_cache': False}")
    assert (report.verdict[0], report["fixes"][0]["change"]) == ("no_kv_cache", "use_cache=on")
    assert (report["fixes"][0]["low"] > 1, report["generation"]["kv_cache_mib"]) == (True, None)


SLOW_PARTS = """
class Slow:
    def put(self, tokens): time.sleep(0.03)
    def end(self): pass
    def __call__(self, ids, scores):
        until = time.perf_counter() + 0.03
        while time.perf_counter() < until: pass
        return scores
"""


@recorded
@pytest.mark.parametrize(
    ("options", "cause", "words"),
    [("{'streamer': Slow()}", "stage_wait", "streamer"), ("{'logits_processor': [Slow()]}", "stage_cpu", "next token")],
    ids=["streamer", "sampling"],
)
def test_time_outside_the_model_is_named(sw, options, cause, words):
    verdict = record_batches(sw, "slow", 16, options, SLOW_PARTS)[0]["verdict"]
    assert (verdict["cause"], words in verdict["summary"], verdict["line"]["function"] != "<module>") == (
        cause,
        True,
        True,
    )


@recorded
def test_finished_sequences_that_wait_are_padding(sw):
    source = """
class EndEarly:
    def __call__(self, ids, scores):
        scores[:, 2] = -1e9
        scores[1:, 2] = 1e9 if ids.shape[1] > 30 else -1e9
        return scores
ids = torch.randint(3, 8000, (16, 24))
gpt2(4, 256, 8000).generate(ids, max_new_tokens=100, logits_processor=[EndEarly()], pad_token_id=0)
"""
    report = sw.record(MODELS + source)
    assert (report.verdict[0], report["generation"]["generated_tokens"]) == ("padding", 100 + 15 * 8)
    assert "Finished sequences" in report["verdict"]["summary"]


def test_a_busy_program_beside_the_job_is_blamed_and_not_the_model(sw):
    assert sw.report(RUNS / "beside_a_busy_program")["verdict"]["cause"] == "cores"


def test_the_gain_of_the_cache_is_limited_by_reading_the_weights(sw):
    measured = 6.26  # This is from the job's own clock, with and without the cache.
    fix = sw.report(RUNS / "uncached_batches")["fixes"][0]
    assert fix["low"] < measured < fix["high"]
