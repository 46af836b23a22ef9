"""Small random Llamas and BERTs, against `transformers`. Nothing is downloaded."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import small_models
import torch
import transformers_peer as peer
from arrays import expect
from checks import Checks
from model_checks import (
    LOGIT_TOLERANCE,
    embed_example_agrees,
    llama_agrees,
    llama_example_agrees,
    printed_perplexity,
    run_example,
)
from program import Program
from safetensors.torch import load_file  # type: ignore[import-not-found]

DOCUMENTS = ["the cat sat", "on", "a mat that was warm, and soft, and much too small for the dog."]
SENTENCES = ["The cat sat.", "a", "It was warm, and soft, and much too small for the dog."]
# Of the gradients' largest element in the whole model. Some, such as a key's bias, are only noise.
GRADIENT_TOLERANCE = 1e-5

LLAMAS: dict[str, dict[str, Any]] = {
    "a tied Llama saved in bf16": {"dtype": torch.bfloat16},
    "an untied Llama with biases, in several files": {
        "tie_word_embeddings": False,
        "attention_bias": True,
        "mlp_bias": True,
        "hidden_act": "gelu_pytorch_tanh",
        "shard": "8KB",
        "rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 4.0},
    },
    # One pair is left alone, one is blended, and two are slowed.
    "a Llama 3 with wide heads": {
        "head_dim": 8,
        "num_key_value_heads": 1,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 500.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
}
BERTS: dict[str, dict[str, Any]] = {
    "a BERT": {},
    "a BERT saved with a head": {"architecture": "BertForMaskedLM", "hidden_act": "gelu_new"},
}


def run(checks: Checks, kindling: Program) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, settings in LLAMAS.items():
            folder = small_models.llama(Path(scratch) / name, **settings)
            llama_agrees(checks, kindling, name, folder, DOCUMENTS)
            with checks.case(f"{name}: gradients"):
                tokens = peer.encode(folder, DOCUMENTS)
                _, loss = peer.logits_and_loss(folder, tokens)
                gradients_agree(kindling, "Llama", folder, tokens, peer.llama(folder), loss)

        for name in list(LLAMAS)[:2]:
            llama_example_agrees(checks, kindling, name, Path(scratch) / name, DOCUMENTS)
            with checks.case(f"{name}: tuned, it loads back"):
                tuned_model_loads(kindling, Path(scratch) / name)

        for name, settings in BERTS.items():
            folder = small_models.bert(Path(scratch) / name, **settings)
            embed_example_agrees(checks, kindling, name, folder, SENTENCES)
            with checks.case(f"{name}: rows and gradients"):
                tokens = peer.encode(folder, SENTENCES[:2])
                rows = torch.cat(peer.rows(folder, tokens))
                ours = kindling.run("model.Bert", {}, model=str(folder), tokens=tokens)
                expect(ours["rows"], rows.detach(), "rows")
                loss = rows.sin().mean()
                gradients_agree(kindling, "Bert", folder, tokens, peer.bert(folder), loss)


def gradients_agree(
    kindling: Program,
    kind: str,
    folder: Path,
    tokens: list[list[int]],
    model: torch.nn.Module,
    loss: torch.Tensor,
) -> None:
    path = folder / "gradients"
    kindling.run(f"model.{kind}", {}, model=str(folder), tokens=tokens, gradients=str(path))
    ours, parameters = load_file(path), dict(model.named_parameters())
    assert ours.keys() == parameters.keys(), ours.keys() ^ parameters.keys()
    theirs = torch.autograd.grad(loss, list(parameters.values()))
    allowed = GRADIENT_TOLERANCE * max(grad.abs().max().item() for grad in theirs)
    for name, grad in zip(parameters, theirs, strict=True):
        np.testing.assert_allclose(ours[name], grad, GRADIENT_TOLERANCE, allowed, err_msg=name)


def tuned_model_loads(kindling: Program, base: Path) -> None:
    """`transformers` gives the saved model the perplexity that the example printed."""
    text, run_dir = base / "text", base / "run"
    text.write_text("\n\n".join(DOCUMENTS))
    flags = ["--train", text, "--eval", text, "--run-dir", run_dir]
    flags += ["--epochs", 10, "--learning-rate", 0.01]
    ours = printed_perplexity(run_example(kindling, "llama", "--model", base, *flags))
    theirs = peer.perplexity(run_dir / "model", DOCUMENTS)
    np.testing.assert_allclose(ours, theirs, rtol=LOGIT_TOLERANCE)
    assert theirs < peer.perplexity(base, DOCUMENTS) / 2, theirs
