"""Loading, describing and running models from Python."""

import gzip
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from jobs import graphs
from support import OTHER_RUNTIME, PYTHON, SAMPLES, needs_samples

from stallwatch import Model, models

PAIR = np.array([[1, 2]], np.float32)


def stored(folder, kind):
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(folder.glob(f"{kind}_*.pb"))]


@needs_samples
@pytest.mark.parametrize(
    "name", ["top-k", "cast-f16", "if-bool", "dynamic-quantize", "symbolic-dim", "squeezenet-light"]
)
def test_each_sample_warms_up_unaided_and_gives_its_stored_outputs(name):
    folder = SAMPLES / "onnx-model" / name
    model = Model(folder / "model.onnx")
    inputs = stored(folder, "input") or [np.arange(150528, dtype=np.float32).reshape(1, 3, 224, 224) / 150528]
    assert len(model.inputs) == len(inputs)
    for got, expected in zip(model.run(*inputs).values(), stored(folder, "output"), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)


def test_a_model_describes_itself_and_times_its_start_apart():
    model = Model(graphs.times("model.onnx"))
    assert model.inputs == [models.TensorInfo("x", "float32", ["batch", 2])]
    assert [(each.name, each.nodes, each.time_share) for each in model.info.providers] == [
        ("CPUExecutionProvider", 1, 1)
    ]
    assert min(model.info.load_ms, model.info.first_run_ms, model.info.steady_ms) > 0
    cold = Model("model.onnx", warm_up=False).info
    assert (cold.first_run_ms, cold.steady_ms, cold.operators) == (None, None, [])


def test_files_of_one_name_are_two_models_and_one_file_is_one(tmp_path):
    def listed():
        return sorted(Path(each.path).parent.name for each in models.loaded() if each.path.startswith(str(tmp_path)))

    double, triple = Model(graphs.times("a/model.onnx", 2)), Model(graphs.times("b/model.onnx", 3))
    again = Model("b/../a/model.onnx")
    assert listed() == ["a", "b"]
    double.unload()
    double.unload()
    assert (again.run(PAIR)["y"].tolist(), triple.run(PAIR)["y"].tolist()) == ([[2, 4]], [[3, 6]])
    with pytest.raises(models.NotLoaded):
        double.run(PAIR)
    del again
    assert listed() == ["b"]
    assert Model(graphs.times("b/model.onnx", 5)).run(PAIR)["y"].tolist() == [[5, 10]], "the file is new"


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_packed_models_and_external_weights_give_the_same_outputs(external, packed):
    row = np.ones((1, 32), np.float32)
    expected = Model(graphs.dense("plain.onnx", 32)).run(row)[0]
    path = Path("elsewhere/model.onnx")
    path.parent.mkdir()
    onnx.save(onnx.load("plain.onnx"), path, save_as_external_data=external, location="weights.bin")
    if packed:
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert np.array_equal(Model(f"{path}.gz" if packed else path).run(row)[0], expected)


def test_a_model_whose_weights_were_replaced_is_loaded_anew():
    name = "w" * 130 + ".bin"
    saved = onnx.load(graphs.times("model.onnx"))
    onnx.save(saved, "model.onnx", save_as_external_data=True, location=name, size_threshold=0)
    first = Model("model.onnx")
    np.float32(5).tofile("new")
    os.replace("new", name)
    assert [model.run([1, 1])["y"][0, 0] for model in (first, Model("model.onnx"))] == [2, 5]


@pytest.mark.parametrize(("is_first", "expected"), [("true", [1, 2]), ("false", [2, 4])])
def test_tokens_are_pooled_as_the_models_settings_say(is_first, expected):
    Path("1_Pooling").mkdir()
    Path("1_Pooling/config.json").write_text(f'{{"pooling_mode_cls_token": {is_first}}}')
    model = Model(graphs.save("onnx/model.onnx", "(float[b, t, 2] x) => (float[b, t, 2] y) { y = Identity(x) }"))
    assert model.run([[1, 2], [3, 6]]).embedding(normalize=False).tolist() == expected


def test_many_threads_run_while_one_unloads():
    model = Model(graphs.times("model.onnx"), sessions=2)
    has_run, is_unloaded = threading.Event(), threading.Event()

    def use(number):
        if number == 1500:
            has_run.wait()
            model.unload()
            return is_unloaded.set()
        if number == 1999:
            is_unloaded.wait()
        try:
            return (model.run(PAIR * number)["y"] == PAIR * number * 2).all()
        except models.NotLoaded:
            return None
        finally:
            if number == 0:
                has_run.set()

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(use, range(2000)))
    assert (set(results), results[0], results[-1]) == ({True, None}, True, None)


@pytest.mark.parametrize("kind", graphs.TYPES)
def test_each_type_is_warmed_up_and_passed_through(kind):
    given = ["ü", "", "a\0b"] if kind == "string" else [True, False] if kind == "bool" else [1, 0]
    assert Model(graphs.identity("model.onnx", kind)).run(given)["y"].tolist() == given


@pytest.mark.parametrize(
    "given",
    [[1, 2], [[1.0, 2.0]], PAIR.astype(np.float64), PAIR.astype(">f4"), np.array([[1, 0, 2]], np.float32)[:, ::2]],
    ids=["flat", "lists", "float64", "big-endian", "strided"],
)
def test_inputs_are_fitted_to_the_model(given):
    model = Model(graphs.times("model.onnx"))
    for outputs in (model.run(given), model.run({"x": given}), model(x=given)):
        np.testing.assert_array_equal(outputs["y"], 2 * PAIR, strict=True)


def test_a_large_array_is_not_copied_on_its_way_in(sw):
    job = """
        import resource, numpy as np, graphs, stallwatch
        model = stallwatch.Model(graphs.save("m.onnx", "(float[n] x) => (float[1] y) { y = ReduceMax(x) }"))
        large = np.ones(50_000_000, np.float32)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(model.run(large)["y"][0], (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 100_000)
    """
    assert sw.bare(PYTHON, sw.script(job)).stdout == "1.0 0\n"


def test_outputs_outlive_their_model_and_can_be_pickled():
    with Model(graphs.times("model.onnx")) as model:
        outputs = model.run(PAIR)
    assert not outputs["y"].flags.owndata
    assert pickle.loads(pickle.dumps(outputs))["y"].tolist() == [[2, 4]]


@pytest.mark.parametrize(
    ("inputs", "name", "given"),
    [
        ({"x": np.ones((1, 3), np.float32)}, "x", "float32 [1, 3]"),
        ({"x": np.ones((1, 2), np.int32)}, "x", "int32 [1, 2]"),
        ({"x": PAIR.astype(np.complex64)}, "x", "complex64"),
        ({}, "x", "nothing"),
        ({"x": PAIR, "z": PAIR}, "z", "a name that the model lacks"),
    ],
)
def test_a_wrong_input_is_named_with_what_was_expected(inputs, name, given):
    with pytest.raises(models.WrongInput) as raised:
        Model(graphs.times("model.onnx")).run(inputs)
    assert (raised.value.name, raised.value.given) == (name, given)
    assert raised.value.expected == ("float32 [batch, 2]" if name == "x" else "one of 'x'")


@pytest.mark.parametrize(
    ("contents", "why"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\3\4" + bytes(40), "zip archive"),
        (b"<html>Not found</html>", "not an ONNX model"),
        (gzip.compress(bytes(range(256)) * 99, mtime=0)[:-20], "not an ONNX model"),
    ],
    ids=["empty", "pointer", "zip", "page", "cut"],
)
def test_a_file_that_is_no_model_is_told_from_one(contents, why):
    Path("model.onnx").write_bytes(contents)
    with pytest.raises(models.NotAModel, match=why):
        Model("model.onnx")


def test_each_other_failure_has_its_type():
    os.mkfifo("pipe.onnx")
    Path("large.onnx.gz").write_bytes(gzip.compress(bytes(3 << 20)))
    onnx.save(onnx.load(graphs.dense("lone.onnx", 32)), "lone.onnx", save_as_external_data=True, location="gone.bin")
    os.remove("gone.bin")
    for kind, why, path, options in [
        (models.NotFound, "absent.onnx", "absent.onnx", {}),
        (models.NotFound, "gone.bin", "lone.onnx", {}),
        (models.NotAFile, "folder", ".", {}),
        (models.NotAFile, "pipe.onnx", "pipe.onnx", {}),
        (models.TooLarge, "limit of 2", "large.onnx.gz", {"most_unpacked_bytes": 2 << 20}),
        (models.ProviderUnavailable, "without CUDA; it offers CPU", graphs.times("m.onnx"), {"provider": "cuda"}),
        (models.ProviderUnavailable, "unknown provider 'cuba'", "m.onnx", {"provider": "cuba"}),
        (models.InferenceFailed, "warm-up of never.onnx failed", graphs.never("never.onnx"), {}),
    ]:
        with pytest.raises(kind, match=why):
            Model(path, **options)
    with pytest.raises(models.InferenceFailed, match="Gather"):
        Model("never.onnx", warm_up=False).run([1])


@pytest.mark.parametrize("first", ["import onnxruntime", "pass"])
@pytest.mark.parametrize("library", ["", OTHER_RUNTIME], ids=["pip", "conda"])
def test_it_lives_beside_the_runtimes_own_package_and_across_a_fork(sw, first, library):
    job = f"""
        import os, sys, numpy as np, stallwatch
        {first}
        model = stallwatch.Model("model.onnx")
        if os.fork() == 0:
            sys.exit(int(stallwatch.Model("model.onnx").run([1, 2])["y"].sum()))
        import onnxruntime
        theirs = onnxruntime.InferenceSession("model.onnx").run(None, {{"x": np.ones((1, 2), np.float32)}})[0]
        print(model.info.runtime_version == onnxruntime.__version__, (model.run([1, 1])["y"] == theirs).all(),
              os.waitstatus_to_exitcode(os.wait()[1]))
    """
    graphs.times("model.onnx")
    done = sw.bare(PYTHON, "-Wignore", sw.script(job), env={**sw.env, "STALLWATCH_ONNXRUNTIME": str(library)})
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{not library} True 6\n", "")
