"""Tests text and audio as model inputs and outputs."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from huggingface_hub import hf_hub_download, snapshot_download
from jobs import graphs

from stallwatch import Model, models

pytestmark = pytest.mark.timeout(600)


def test_minilm_embeddings_equal_those_of_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    texts = ["A cat sat on the mat.", "", "Größe 東京 🙂", "The loader starves the trainer. " * 20]
    reference = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode(texts)
    folder = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["onnx/model.onnx", "*.json"])
    model = Model(f"{folder}/onnx/model.onnx")
    np.testing.assert_allclose(model.embed(texts), reference, atol=1e-6)
    np.testing.assert_allclose(model.embed(texts[0]), reference[0], atol=1e-6)
    assert model.run(text="word " * 5000)[0].shape == (1, 512, 384)


def test_text_without_a_tokenizer_says_where_one_is_looked_for():
    with pytest.raises(models.NotFound, match=r"tokenizer\.json beside"):
        Model(graphs.identity("onnx/model.onnx", "int64")).run(text="hello")


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("a.wav", 16_000, 1), ("a.WAV", 44_100, 2), ("a.flac", 8_000, 1)]
)
def test_an_audio_file_is_brought_to_the_models_rate(name, rate, channels):
    def tone(at_rate):
        return 0.8 * np.sin(2 * np.pi * 440 * np.arange(at_rate) / at_rate)

    soundfile.write(name, np.stack([tone(rate)] * channels, axis=1), rate)
    Model(graphs.quieter("model.onnx")).run(audio=name).audio().write("out.wav")
    samples, written_rate = soundfile.read("out.wav")
    assert written_rate == 16_000
    np.testing.assert_allclose(samples[500:-500], tone(16_000)[500:-500] / 2, atol=1e-3)


def test_what_is_no_audio_is_refused_by_name():
    model = Model(graphs.quieter("model.onnx"))
    with pytest.raises(models.WrongInput, match=r"model\.onnx"):
        model.run(audio="model.onnx")
    with pytest.raises(models.NotFound, match=r"absent\.wav"):
        model.run(audio="absent.wav")
    with pytest.raises(models.WrongInput, match="sample_rate="):
        Model(graphs.identity("plain.onnx", "float")).run(audio=np.zeros(9))


@pytest.mark.soak
def test_what_piper_says_wav2vec2_writes_down():
    import torch
    from transformers import Wav2Vec2ForCTC

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    with open(hf_hub_download("rhasspy/piper-voices", voice + ".json")) as file:
        ids = json.load(file)["phoneme_id_map"]
    sounds = "^ðə mˈɔːɹnɪŋ tɹˈeɪn wʌz lˈeɪt ɐɡˈɛn.$"  # noqa: RUF001
    phonemes = [each for sound in sounds for each in ids[sound] + ids["_"]]
    speaker = Model(hf_hub_download("rhasspy/piper-voices", voice))
    speech = speaker.run(input=phonemes, input_lengths=[len(phonemes)], scales=[0, 1.1, 0]).audio()
    assert speech.sample_rate == 22_050
    speech.write("speech.flac")

    name = "facebook/wav2vec2-base-960h"
    for file in ("vocab.json", "config.json", "preprocessor_config.json"):
        shutil.copy(hf_hub_download(name, file), file)
    torch.onnx.export(
        Wav2Vec2ForCTC.from_pretrained(name),
        (torch.zeros(1, 16_000),),
        "model.onnx",
        dynamo=False,
        input_names=["input_values"],
        dynamic_axes={"input_values": {0: "batch", 1: "samples"}},
    )
    assert Model("model.onnx").run(audio="speech.flac").text() == "THE MORNING TRAIN WAS LATE AGAIN"
