"""The manual's links resolve, its reference is complete, and its commands work.

The commands of the README and the guides are run in order, on tiny stand-ins for the scripts that they name. Those of
the other pages, and those that need another machine, are checked against the command line.
"""

import functools
import itertools
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from support import PYTHON, ROOT, eventually

DOCS = ROOT / "docs"
WALKTHROUGHS = [ROOT / "README.md", DOCS / "install.md", *sorted(DOCS.glob("guides/*.md"))]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NAME_OTHER_TOOLS_OPTIONS = {"CHANGELOG.md", "accuracy.md", "development.md", "privacy.md", "slurm.md", "training.md"}
SLOW_COMMANDS = {"tune", "bench"}
STOPPED_BY_THE_GUARD = 124
TUNED_FILE = "[settings]\nnum_workers = 1\n"

TRAINING = """
    import sys, time, torch

    class Rows(torch.utils.data.Dataset):
        def __len__(self): return ROWS
        def __getitem__(self, index):
            time.sleep(0.005)
            return torch.ones(4)

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    workers = int(sys.argv[-1]) if "--workers" in sys.argv else 0
    for batch in torch.utils.data.DataLoader(Rows(), batch_size=4, num_workers=workers):
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""
HANGING = """
    import time, stallwatch

    for step in range(100):
        stallwatch.log(loss=1 / (step + 1))
        stallwatch.step()
        time.sleep(0.01 if step < 20 else 600)
"""
GENERATING = """
    import sys, torch, transformers

    config = transformers.GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()
    size = int(sys.argv[-1]) if "--batch-size" in sys.argv else 1
    for prompts in torch.ones(16, 4, dtype=torch.long).split(size):
        model.generate(prompts, attention_mask=prompts, min_new_tokens=16, max_new_tokens=16, pad_token_id=0)
"""
MAPPING = """
    import time, datasets

    def signature(row):
        time.sleep(0.002)
        return {"signature": row["number"] % 7}

    datasets.Dataset.from_dict({"number": range(ROWS)}).map(signature)
"""
SERVING = """
    import asyncio, time

    async def answer(reader, writer):
        time.sleep(0.05)
        writer.close()

    async def main():
        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        for _ in range(10):
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            await reader.read()
            writer.close()

    asyncio.run(main())
"""
SCRIPTS = {
    "train.py": TRAINING,
    "examples/train_resnet.py": TRAINING,
    "examples/finetune_gpt2.py": TRAINING,
    "answer.py": GENERATING,
    "prepare.py": MAPPING,
    "server.py": SERVING,
}
OWN_SCRIPTS = {"long-runs.md": {"train.py": HANGING, "examples/train_resnet.py": HANGING}}


class Command(NamedTuple):
    words: list[str]  # These follow `stallwatch`.
    output: str  # This is what the page shows below the command.

    @property
    def own_words(self):
        return list(itertools.takewhile(lambda word: word != "--", self.words))

    @property
    def job(self):
        return self.words[len(self.own_words) + 1 :]

    def value_of(self, option):
        return dict(itertools.pairwise(self.own_words)).get(option)

    def __str__(self):
        return shlex.join(["stallwatch", *self.words])


def name_of(page):
    return str(page.relative_to(ROOT))


def prose_of(page):
    return FENCE.sub("", page.read_text())


@functools.cache
def anchors_of(page):
    """Returns the anchors that GitHub makes from the page's headings."""
    anchors = []
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        candidates = itertools.chain([slug], (f"{slug}-{count}" for count in itertools.count(1)))
        anchors.append(next(each for each in candidates if each not in anchors))
    return anchors


def sections_of(page):
    """Returns the name and the text of each section whose heading is one name in code."""
    return re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", prose_of(page), re.MULTILINE | re.DOTALL)


def commands_of(page):
    """Returns the `stallwatch` commands in the page's shell blocks, each without its comment, pipe or redirection."""
    commands = []
    for language, block in FENCE.findall(page.read_text()):
        block = block.replace("\\\n", " ")
        entries = {"sh": block.splitlines(), "console": re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]}
        for entry in entries.get(language, ()):
            line, _, output = entry.partition("\n")
            words = shlex.split(line, comments=True)
            if words[:2] == ["uvx", "--from"]:
                words = words[3:]
            if words[:1] == ["stallwatch"]:
                own = itertools.takewhile(lambda word: word not in {"|", ">", ">>", "&", "&&"}, words[1:])
                commands.append(Command(list(own), output))
    return commands


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


def supply_files(sw, page, runs_slow_commands):
    """Writes the scripts and inputs that the page's commands name, and the page's own stallwatch.toml."""
    (sw.folder / ".venv").symlink_to(sys.prefix)
    (sw.folder / "examples").mkdir()
    for name, source in (SCRIPTS | OWN_SCRIPTS.get(page.name, {})).items():
        sw.script(source.replace("ROWS", "2400" if runs_slow_commands else "160"), name)
    (sw.folder / "output").mkdir()
    (sw.folder / "output/metrics.csv").write_text("step,loss\n1,2.5\n2,2.0\n3,1.8\n")
    if "dense.onnx" in page.read_text():
        assert sw.bare(PYTHON, "-c", "import graphs; graphs.dense('dense.onnx', width=32)").returncode == 0
    settings = [block for _, block in FENCE.findall(page.read_text()) if block.startswith("# stallwatch.toml")]
    (sw.folder / "stallwatch.toml").write_text("\n".join(settings))
    if not runs_slow_commands:
        (sw.folder / "stallwatch-tuned.toml").write_text(TUNED_FILE)


def walk_through(sw, page, runs_slow_commands):
    supply_files(sw, page, runs_slow_commands)
    sw.env = {name: value for name, value in sw.env.items() if "RUNPOD" not in name}
    remote_runs, detached_runs = set(), []
    try:
        for command in commands_of(page):
            words = command.own_words
            if "--on" in words and "--dry-run" not in words:
                remote_runs.add(command.value_of("--name"))
                continue
            # Even a dry run asks RunPod for its prices, and the demo downloads a model.
            needs_the_network = command.value_of("--on") == "runpod" or words[0] == "demo"
            if needs_the_network or remote_runs & set(words) or (words[0] in SLOW_COMMANDS and not runs_slow_commands):
                continue
            done = sw(*command.words, *(["--once"] if words[0] == "top" else []))
            status = STOPPED_BY_THE_GUARD if "stopping the job" in command.output else 0
            assert done.returncode == status, f"{command}\n{done.stderr}"
            if "--detach" in words:
                detached_runs.append(done.stdout.strip())
                eventually(lambda: ".py" in sw("stacks", detached_runs[-1]).stdout)
    finally:
        for name in detached_runs:
            sw("stop", name)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_relative_link_and_anchor_resolves(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        return target.exists() and target.is_relative_to(ROOT) and (not anchor or anchor in anchors_of(target))

    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose_of(page))
    assert [link for link in links if not resolves(link)] == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name_of(page) for page in PAGES[1:] if f"({name_of(page)})" not in readme] == []


def test_each_page_that_the_code_names_exists():
    sources = (path for folder in ("src", "include", "python") for path in (ROOT / folder).rglob("*.[chjp]*"))
    texts = (path.read_text() for path in sources if path.suffix in {".cpp", ".hpp", ".h", ".js", ".py"})
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert named - set(map(name_of, PAGES)) == set()


def test_each_cause_has_one_section():
    causes = re.findall(r"^ +ROW\((\w+),", (ROOT / "src/analysis/causes.hpp").read_text(), re.MULTILINE)
    assert "input" in causes
    assert sorted(name for name, _ in sections_of(DOCS / "causes.md")) == sorted(causes)


def test_each_setting_has_one_section_with_its_values_and_its_effect():
    table = (ROOT / "src/analysis/settings.cpp").read_text()
    rows = re.findall(r'^ +\{"(\w+)", [^,]+, ([^,]+), Effect::(\w+)', table, re.MULTILINE)
    assert len(rows) == table.count(", Effect::") > 0
    sections = sections_of(DOCS / "settings.md")
    assert sorted(name for name, _ in sections) == sorted(name for name, _, _ in rows)
    for name, values, effect in rows:
        facts = dict(re.findall(r"^- ([^:]+): (.*)", dict(sections)[name], re.MULTILINE))
        documented = re.findall(r"\w+", facts.get("Values for `--set`", "").replace(" to ", " "))
        assert documented == {"nullptr": [], "kSwitch": ["on", "off"]}.get(values, values.strip('"').split()), name
        assert facts.get("Effect on results", "`none`") == f"`{effect}`", name


def test_each_command_and_option_in_the_docs_is_in_the_help(sw):
    known = {name: options_in(sw(name, "--help").stdout) for name in sw("complete", "").stdout.split()}
    known |= {name: {name} for name in options_in(sw("--help").stdout)} | {"COMMAND": {"--help"}}
    known["ANY"] = set().union(*known.values()) | {"--slow"}  # `demo` passes this one on to its script.
    wrong = []
    for page in PAGES:
        mentions = [command.own_words for command in commands_of(page)]
        for code in re.findall(r"`([^`]+)`", prose_of(page)):
            words = Command(code.split(), "").own_words
            # In a sentence, a command may stand without the program's name.
            if words[1:] and (words[0] == "stallwatch" or (words[0] in known and words[0].isalpha())):
                mentions.append(words[words[0] == "stallwatch" :])
            elif code.startswith("--") and page.name not in NAME_OTHER_TOOLS_OPTIONS:
                mentions.append(["ANY", *words])
        for name, *rest in mentions:
            if name not in known or options_in(" ".join(rest)) - known[name]:
                wrong.append(f"{name_of(page)}: {name} {' '.join(rest)}")
    assert wrong == []


def test_each_job_in_the_docs_has_valid_values_for_its_options(sw):
    """A dry run checks the values and starts nothing, so this covers jobs that need a GPU or another machine too."""
    (sw.folder / "stallwatch.toml").write_text('[targets.there]\nkind = "slurm"\nprice = 1\n')
    (sw.folder / "stallwatch-tuned.toml").write_text(TUNED_FILE)
    for command in (each for page in PAGES for each in commands_of(page) if each.words[0] in {"run", "tune"}):
        target = command.value_of("--on")
        words = [word for word in command.own_words if word not in {"--on", target, "--dry-run"}]
        secret = {name: "not-a-real-token" for name in [command.value_of("--secret")] if name}
        done = sw(*words, "--on", "there", "--dry-run", "--", *command.job, env=sw.env | secret)
        assert done.returncode == 0, f"{command}\n{done.stderr}"


def test_the_examples_take_the_options_that_the_docs_give_them():
    jobs = [command.job for page in PAGES for command in commands_of(page)]
    examples = [job[1:] for job in jobs if job[1:] and Path(job[1]).parent.name == "examples"]
    assert examples
    for script, *arguments in examples:
        declared = re.findall(r'add_argument\(\s*"(--[\w-]+)"', (ROOT / script).read_text())
        assert options_in(" ".join(arguments)) <= set(declared), script


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=name_of)
def test_the_quick_commands_of_a_page_run_in_order(sw, page):
    assert commands_of(page)
    walk_through(sw, page, runs_slow_commands=False)


@pytest.mark.soak
@pytest.mark.parametrize(
    "page",
    [page for page in WALKTHROUGHS if any(command.words[0] in SLOW_COMMANDS for command in commands_of(page))],
    ids=name_of,
)
def test_all_local_commands_of_a_page_run_in_order(sw, page):
    walk_through(sw, page, runs_slow_commands=True)
