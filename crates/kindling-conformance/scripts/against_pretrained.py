"""The two models that the examples run by default, against `transformers`. This downloads them."""

from pathlib import Path

from checks import Checks
from huggingface_hub import snapshot_download  # type: ignore[import-not-found]
from model_checks import embed_example_agrees, llama_agrees, llama_example_agrees
from program import Program

DECODER = "HuggingFaceTB/SmolLM2-135M"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

DOCUMENTS = ["The capital of France is", "In 1969, naïve\n  café 日本"]
SENTENCES = ["The cat sat on the mat.", "Hi", "Naïve café, 日本語: 3.14 🙂", "word " * 300]


def fetch(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))


def run(checks: Checks, kindling: Program) -> None:
    decoder = fetch(DECODER)
    llama_agrees(checks, kindling, DECODER, decoder, DOCUMENTS)
    llama_example_agrees(checks, kindling, DECODER, decoder, DOCUMENTS)
    embed_example_agrees(checks, kindling, ENCODER, fetch(ENCODER), SENTENCES)
