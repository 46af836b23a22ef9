"""Small models with random weights, in the folders that `transformers` saves.

Run with a folder as its argument, this writes the fixtures of the examples' tests there.
"""

import json
import string
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
import transformers_peer as peer
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

CHARACTERS = string.ascii_lowercase + ".,"
TEXT = "the cat sat on the mat.\nit was warm,\n\nand the dog slept.\n\nso did the cat.\n"
PROMPT = "the cat"


def randomize(model: torch.nn.Module) -> None:
    """Weights so large that attention is far from uniform, and norms and biases that matter."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        centre = 1.0 if "norm.weight" in name.lower() else 0.0
        parameter.data.normal_(centre, 0.3, generator=generator)


def llama(
    folder: Path, dtype: torch.dtype = torch.float32, shard: str = "1GB", **settings: Any
) -> Path:
    """A Llama whose tokens are characters."""
    words = ["<end>", "\u0120", "\u010a", *CHARACTERS]  # A space and a newline, as bytes.
    tokenizer = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>"])
    usual = {
        "vocab_size": len(words),
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 128,
        "tie_word_embeddings": True,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**usual | settings))
    randomize(model)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return folder


def bert(folder: Path, architecture: str = "BertModel", **settings: Any) -> Path:
    """A sentence encoder that pools by the mean and normalises, and reads up to 20 tokens."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *CHARACTERS, *(f"##{c}" for c in CHARACTERS)]
    tokenizer = Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(words[:4])
    # Real files ask for both of these, and the libraries that read them take no notice.
    tokenizer.enable_padding(length=8)
    tokenizer.enable_truncation(8)
    usual = {
        "vocab_size": len(words),
        "hidden_size": 12,
        "intermediate_size": 20,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "max_position_embeddings": 40,
    }
    model = getattr(transformers, architecture)(transformers.BertConfig(**usual | settings))
    randomize(model)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    stages = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    files: dict[str, object] = {
        "modules.json": [
            {"path": path, "type": f"sentence_transformers.models.{kind}"}
            for path, kind in stages.items()
        ],
        "1_Pooling/config.json": {
            "pooling_mode_cls_token": False,
            "pooling_mode_mean_tokens": True,
        },
        "sentence_bert_config.json": {"max_seq_length": 20, "do_lower_case": False},
    }
    (folder / "1_Pooling").mkdir(exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents) + "\n")
    return folder


def write_fixtures(folder: Path) -> None:
    """Both models, a text, and what `transformers` makes of it."""
    decoder, encoder = llama(folder / "llama", torch.bfloat16), bert(folder / "bert")
    lines = [line for line in TEXT.splitlines() if line]
    expected = {
        "text": TEXT,
        "perplexity": peer.perplexity(decoder, TEXT.strip().split("\n\n")),
        "prompt": PROMPT,
        "continued": peer.continued(decoder, PROMPT, 32),
        "embeddings": peer.embeddings(encoder, lines).tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
