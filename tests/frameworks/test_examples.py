"""Each program in examples/ runs as its docstring says."""

import json

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from tests.examples.support import EXAMPLES, run, torchrun

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(autouse=True)
def on_cpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


def accuracy(printed):
    return float(printed.rpartition("accuracy ")[2])


def assert_same_weights(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def test_ddp_killed_and_resumed_ends_with_the_same_weights(tmp_path):
    program, whole, broken = (
        EXAMPLES / "ddp_digits.py",
        tmp_path / "whole.pt",
        tmp_path / "broken.pt",
    )
    assert accuracy(torchrun(2, program, whole)) > 0.85
    torchrun(2, program, broken, "--crash-at=40", fails=True)
    state = torch.load(broken)["data"]
    assert (state["epoch"], state["position"]) == (1, 7)
    assert "resumed after step 36" in torchrun(2, program, broken)
    assert torch.load(broken)["step"] == 87
    assert_same_weights(torch.load(broken)["model"], torch.load(whole)["model"])


def test_lightning_resumes_within_an_epoch(tmp_path):
    program, whole, resumed = EXAMPLES / "lightning_digits.py", tmp_path / "a", tmp_path / "b"
    assert accuracy(run(program, whole)) > 0.8
    run(program, resumed, "--resume", whole / "step=40.ckpt")
    assert sorted(path.name for path in resumed.iterdir()) == ["final.ckpt", "step=60.ckpt"]
    assert_same_weights(*(torch.load(at / "final.ckpt")["state_dict"] for at in (whole, resumed)))


def test_jax_trains_on_four_devices():
    printed = run(EXAMPLES / "jax_digits.py")
    assert "4 shards of (16, 64)" in printed
    assert accuracy(printed) > 0.85


def test_keras_fits():
    assert accuracy(run(EXAMPLES / "keras_digits.py")) > 0.85


def test_language_model_input_is_one_stream_across_ranks_and_a_resume(tmp_path):
    web = [f"Page {at} says that {'very ' * (at % 9)}little happened." for at in range(300)]
    code = [f"def f{at}(x):\n    return x + {at}" for at in range(100)]
    files = [tmp_path / "web.jsonl", tmp_path / "code.jsonl"]
    for path, texts in zip(files, (web, code), strict=True):
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2").compile()

    program, whole, parts = EXAMPLES / "language_model.py", tmp_path / "whole", tmp_path / "parts"
    run(program, *files, whole, "--steps=5")
    torchrun(2, program, *files, parts, "--steps=2")
    torchrun(3, program, *files, parts, "--steps=5", "--resume", parts / "state-2.json")

    def joined(folder, key):
        return np.concatenate([np.load(path)[key] for path in sorted(folder.glob("*.npz"))])

    assert len(list(parts.glob("*.npz"))) == 2 * 2 + 3 * 3
    for key in ("segment_ids", "positions", "tokens"):
        assert np.array_equal(joined(whole, key), joined(parts, key))
    rows = joined(whole, "tokens")
    assert rows.shape == (60, 128)
    documents = np.split(rows.ravel(), np.flatnonzero(rows.ravel() == 50256) + 1)[:400]
    by_tokens = {(*tokenizer.encode(text).ids, 50256): text for text in web + code}
    assert sorted(by_tokens[tuple(each.tolist())] for each in documents) == sorted(web + code)
