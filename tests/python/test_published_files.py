"""Files as users have them match ONNX Runtime across input sizes, each from one compile."""

import subprocess
import sys

import numpy as np
import pytest

import tenfold.ort
from bench.accuracy import check_outputs
from bench.published import Published
from onnx_models import onnx_runtime

pytestmark = pytest.mark.real_files


class Both:
    """Runs a file on Tenfold, and checks each call against ONNX Runtime."""

    def __init__(self, name):
        self.workload = Published(name).workload
        try:
            path = str(Published(name).model_path)
        except (ImportError, OSError) as error:
            pytest.skip(f"cannot get {name}: {error}")
        self.ours, self.theirs = tenfold.ort.InferenceSession(path), onnx_runtime(path)

    def __call__(self, feed):
        outputs = self.ours.run(None, feed)
        check_outputs(outputs, self.theirs(feed))
        return outputs

    def generate(self, prompt, steps, **fixed):
        """Decodes greedily, from an empty cache on."""
        feed = self.workload.feed({"batch": 1, "sequence": 1, "past": 0}) | fixed
        tokens, new = list(prompt), prompt
        for _ in range(steps):
            logits, *cache = self(feed | {"input_ids": np.array([new])})
            feed |= zip([name for name in feed if name.startswith("past")], cache, strict=True)
            new = [int(logits[0, -1].argmax())]
            tokens += new
        return tokens[len(prompt) :]


def picture(lines, height, width):
    cv2 = pytest.importorskip("cv2", reason="drawing text needs OpenCV")
    image = np.full((height, width, 3), 255, np.uint8)
    for number, line in enumerate(lines):
        cv2.putText(
            image, line, (10, 36 + 70 * number), cv2.FONT_HERSHEY_DUPLEX, 1, (0, 0, 0), 2, cv2.LINE_AA
        )
    return image


def as_input(image, batch):
    return {"x": np.repeat(image.transpose(2, 0, 1)[None] / np.float32(127.5) - 1, batch, 0)}


LINES = ["Tenfold reads this picture", "one import changed 2468"]


def test_ocr_detector():
    model = Both("ocr_detector")
    for batch, height, width in [(1, 64, 96), (2, 160, 480), (1, 736, 544)]:
        assert model(as_input(picture(LINES, height, width), batch))[0].max() > 0.5


def test_ocr_recogniser():
    model = Both("ocr_recogniser")
    for batch, width in [(1, 17), (1, 320), (6, 320), (2, 777)]:
        model(as_input(picture(LINES, 48, width), batch))


def test_rapidocr_reads_a_picture_with_only_the_import_swapped(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", tenfold.ort)
    rapidocr = pytest.importorskip("rapidocr")
    reader = rapidocr.RapidOCR()
    assert list(reader(picture(LINES, 140, 520)).txts) == LINES
    assert isinstance(reader.text_rec.session.session, tenfold.ort.InferenceSession)


def test_fastembed_embeds_with_only_the_import_swapped(tmp_path):
    pytest.importorskip("fastembed")
    hub = pytest.importorskip("huggingface_hub")
    files = [
        "config.json",
        "onnx/model.onnx",
        "special_tokens_map.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ]
    try:
        paths = [hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in files]
    except OSError as error:
        pytest.skip(f"cannot get MiniLM: {error}")
    script = """import importlib, os, sys, numpy
sys.modules["onnxruntime"] = engine = importlib.import_module(sys.argv[1])
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
TextEmbedding.add_custom_model("minilm", PoolingType.MEAN, True, ModelSource(hf="unused"), 384)
model = TextEmbedding("minilm", sys.argv[3], specific_model_path=os.path.dirname(sys.argv[2]))
assert isinstance(model.model.model, engine.InferenceSession)
texts = ["a cat", "", "One changed import replaces the engine. " * 20, "größe", "two dogs"]
numpy.save(os.path.join(sys.argv[3], sys.argv[1]), list(model.embed(texts, batch_size=3)))"""
    for engine in ["tenfold.ort", "onnxruntime"]:
        subprocess.run([sys.executable, "-c", script, engine, paths[0], tmp_path], check=True)
    check_outputs([np.load(tmp_path / "tenfold.ort.npy")], [np.load(tmp_path / "onnxruntime.npy")])


def test_gpt2_generates_with_its_cache():
    model = Both("gpt2")
    one_two_three = [530, 11, 734, 11, 1115, 11]
    assert model.generate(one_two_three, 5) == [1440, 11, 1936, 11, 2237]  # " four, five, six"
    model(model.workload.feed({"batch": 3, "sequence": 17, "past": 40}))


def test_whisper_tiny():
    encoder, decoder = Both("whisper_encoder"), Both("whisper_decoder")
    encoder(encoder.workload.feed({"batch": 2}))
    (encoded,) = encoder(encoder.workload.feed({"batch": 1}))
    transcribe_english = [50258, 50259, 50359, 50363]
    decoder.generate(transcribe_english, 4, encoded=encoded)
    decoder(decoder.workload.feed({"batch": 2, "sequence": 7, "past": 33}))
