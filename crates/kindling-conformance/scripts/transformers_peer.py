"""What `transformers` computes, in f32 and a sequence at a time, from a model's folder."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from arrays import Array
from tokenizers import Tokenizer

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@functools.cache
def llama(folder: Path) -> Any:
    """Fails unless the folder and the model have just the same tensors."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


@functools.cache
def bert(folder: Path) -> Any:
    return transformers.BertModel.from_pretrained(
        folder, dtype=torch.float32, add_pooling_layer=False
    )


def tokenizer(folder: Path) -> Tokenizer:
    loaded = Tokenizer.from_file(str(folder / "tokenizer.json"))
    loaded.no_padding()
    loaded.no_truncation()
    return loaded


def encode(folder: Path, texts: list[str]) -> list[list[int]]:
    return [encoding.ids for encoding in tokenizer(folder).encode_batch(texts)]


def logits_and_loss(folder: Path, tokens: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits of each token but a sequence's last, and their mean cross-entropy."""
    logits = torch.cat([llama(folder)(torch.tensor([ids[:-1]])).logits[0] for ids in tokens])
    targets = torch.tensor([target for ids in tokens for target in ids[1:]])
    return logits, F.cross_entropy(logits, targets)


@torch.no_grad()
def perplexity(folder: Path, documents: list[str]) -> float:
    return math.exp(logits_and_loss(folder, encode(folder, documents))[1].item())


def greedy(folder: Path, prompt: list[int], count: int, **options: Any) -> list[int]:
    tokens = llama(folder).generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt)),
        max_new_tokens=count,
        do_sample=False,
        **options,
    )
    return tokens[0, len(prompt) :].tolist()


def continued(folder: Path, prompt: str, count: int) -> str:
    (tokens,) = encode(folder, [prompt])
    return tokenizer(folder).decode(tokens + greedy(folder, tokens, count))


def rows(folder: Path, tokens: list[list[int]]) -> list[torch.Tensor]:
    return [bert(folder)(torch.tensor([ids])).last_hidden_state[0] for ids in tokens]


@torch.no_grad()
def embeddings(folder: Path, sentences: list[str]) -> Array:
    """The mean of each sentence's rows, at a length of 1."""
    reader = tokenizer(folder)
    settings = json.loads((folder / "sentence_bert_config.json").read_text())
    reader.enable_truncation(settings["max_seq_length"])
    tokens = [encoding.ids for encoding in reader.encode_batch(sentences)]
    return F.normalize(torch.stack([each.mean(0) for each in rows(folder, tokens)])).numpy()
