"""The comparisons with `transformers` that small and real models share."""

import json
import subprocess
from pathlib import Path

import numpy as np
import torch
import transformers_peer as peer
from arrays import expect
from checks import Checks
from program import Program, Refused

LOGIT_TOLERANCE = 1e-3
GREEDY_TOKENS = 32
LEAST_COSINE = 0.9999


def run_example(kindling: Program, name: str, *arguments: object, text: str = "") -> str:
    """The standard output of an example program, which gets `text` as its standard input."""
    command = [kindling.examples / name, "--device", kindling.runtime, *arguments]
    done = subprocess.run(
        list(map(str, command)), input=text, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


def printed_perplexity(output: str) -> float:
    return float(output.splitlines()[-1].removeprefix("perplexity: "))


@torch.no_grad()
def llama_agrees(
    checks: Checks, kindling: Program, name: str, folder: Path, documents: list[str]
) -> None:
    """The documents are one packed batch here. The greedy tokens follow the first."""
    with checks.case(f"{name}: logits, loss and greedy tokens"):
        tokens = peer.encode(folder, documents)
        ours = kindling.run(
            "model.Llama", {}, model=str(folder), tokens=tokens, greedy=GREEDY_TOKENS
        )
        logits, loss = peer.logits_and_loss(folder, tokens)
        np.testing.assert_allclose(ours["logits"], logits, rtol=0, atol=LOGIT_TOLERANCE)
        np.testing.assert_allclose(ours["loss"], [loss], rtol=0, atol=LOGIT_TOLERANCE)
        expect(ours["greedy"], peer.greedy(folder, tokens[0], GREEDY_TOKENS, eos_token_id=None))


def llama_example_agrees(
    checks: Checks, kindling: Program, name: str, folder: Path, documents: list[str]
) -> None:
    with checks.case(f"{name}: the example's text and perplexity"):
        prompt, length = documents[0], 8
        flags = ["--prompt", prompt, "--length", length, "--temperature", 0, "--eval", "-"]
        ours = run_example(
            kindling, "llama", "--model", folder, *flags, text="\n\n".join(documents)
        )
        assert ours.startswith(f"{peer.continued(folder, prompt, length)}\ntokens: "), ours
        theirs = peer.perplexity(folder, documents)
        np.testing.assert_allclose(printed_perplexity(ours), theirs, rtol=LOGIT_TOLERANCE)


def embed_example_agrees(
    checks: Checks, kindling: Program, name: str, folder: Path, sentences: list[str]
) -> None:
    with checks.case(f"{name}: the example's embeddings"):
        lines = run_example(kindling, "embed", "--model", folder, "-", text="\n".join(sentences))
        ours = np.array([json.loads(line)["embedding"] for line in lines.splitlines()])
        np.testing.assert_allclose(np.linalg.norm(ours, axis=1), 1, rtol=1e-5)
        cosines = (ours * peer.embeddings(folder, sentences)).sum(1)
        assert cosines.min() > LEAST_COSINE, cosines
