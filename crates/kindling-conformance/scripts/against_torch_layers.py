"""Weights that PyTorch saves, loaded into Kindling's layers through Burn's store."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch_layers as layers
from arrays import Array, distinct, expect_all
from checks import Checks, raises
from program import Program, Refused
from safetensors.torch import save_file  # type: ignore[import-not-found]
from torch_peer import agree, agree_with_parameters, matmul_tolerance

LENGTHS = [4, 1, 7]
# A config read from JSON needs every field, even those that loading overwrites.
UNUSED = {"initializer": "Zeros"}


def run(checks: Checks, kindling: Program) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "layer.safetensors"
        dense(checks, kindling, path)
        tables(checks, kindling, path)
        experts(checks, kindling, path)


def coarse(*shape: int) -> Array:
    """Values that TF32 holds exactly, so that its rounding cannot change which piece wins."""
    return distinct(*shape).astype(np.float16).astype(np.float32)


def export(module: torch.nn.Module, path: Path) -> str:
    """Saves random weights, since ones and zeros would match without being loaded."""
    state = {name: torch.tensor(coarse(*old.shape) / 4) for name, old in module.named_parameters()}
    module.load_state_dict(state)
    save_file(module.state_dict(), path)
    module.double()
    return str(path)


def dense(checks: Checks, kindling: Program, path: Path) -> None:
    def check(module: torch.nn.Module, config: dict[str, object], **shapes: list[int]) -> None:
        name = type(module).__name__
        with checks.case(f"importing {name} {config}"):
            ragged = isinstance(module, layers.SegmentPool | layers.WindowEncoder)
            agree(
                kindling,
                f"nn.{name}",
                {each: coarse(*shape) for each, shape in shapes.items()},
                partial(module, lengths=LENGTHS) if ragged else module,
                matmul_tolerance(kindling),
                config=config,
                weights=export(module, path),
                lengths=LENGTHS,
            )

    # Square weights would load without complaint if they were not transposed.
    rows, square = [sum(LENGTHS), 8], {"d_input": 8, "d_output": 8}
    check(layers.Maxout(8, 4, 2), {"d_input": 8, "d_output": 4, "pieces": 2}, x=rows)
    check(layers.Mish(8, 8), {**square, "threshold": 20}, x=rows)
    check(layers.MinGru(8, 8), {"d_input": 8, "d_hidden": 8}, x=[2, 6, 8], initial=[2, 8])
    check(layers.SegmentPool(8), {"poolings": ["Mean", "Max"], "attention_width": 8}, x=rows)
    for bias in [True, False]:
        check(layers.ScaleBias(4, bias), {"channels": 4, "dim": 1, "bias": bias}, x=[2, 4, 5])
    for depth, pieces, activation in [(1, 3, {"Maxout": {"pieces": 3}}), (2, None, "Mish")]:
        config = {"width": 8, "depth": depth, "window": 1, "activation": activation, "dropout": 0}
        check(layers.WindowEncoder(8, depth, 1, pieces), config, x=rows)

    with checks.case("a module under another name does not import"):
        weights = export(torch.nn.ModuleDict({"dense": torch.nn.Linear(8, 8)}), path)
        with raises(Refused, "linear.weight"):
            config = {**square, "threshold": 20}
            kindling.run("nn.Mish", {"x": distinct(*rows)}, config=config, weights=weights)


def tables(checks: Checks, kindling: Program, path: Path) -> None:
    ids = [7, 0, 3, 3, 9, 1]
    for mode in ["Sum", "Mean", "Max"]:
        with checks.case(f"importing EmbeddingBag {mode}"):
            bag = torch.nn.EmbeddingBag(10, 10, mode=mode.lower())
            config = {"rows": 10, "width": 10, "mode": mode, **UNUSED}
            weights = export(bag, path)
            ours = kindling.run(
                "nn.EmbeddingBag", {}, config=config, weights=weights, ids=ids, lengths=[4, 0, 2]
            )
            theirs = bag(torch.tensor(ids), torch.tensor([0, 4, 4]))
            expect_all(ours, {"y": theirs.detach().numpy()})

    with checks.case("importing HashEmbed"):
        embed = layers.HashEmbed(50, 4, hashes=3, seed=5)
        config = {"rows": 50, "width": 4, "hashes": 3, "seed": 5, **UNUSED}
        keys = np.array([[0, 0], [7, 2**31 - 1], [-1, -(2**31)]], np.int32)
        weights = export(embed, path)
        ours = kindling.run("nn.HashEmbed", {"keys": keys}, config=config, weights=weights)
        y, rows = embed(torch.tensor(keys)), embed.rows(torch.tensor(keys))
        expect_all(ours, {"y": y.detach().numpy(), "rows": rows.numpy()})


def experts(checks: Checks, kindling: Program, path: Path) -> None:
    for chosen, renormalize in [(2, True), (1, False), (5, False)]:
        config = {"d_model": 8, "d_hidden": 3, "experts": 5, "chosen": chosen}
        with checks.case(f"importing MixtureOfExperts {config}"):
            module = layers.MixtureOfExperts(**config, renormalize=renormalize)
            agree_with_parameters(
                kindling,
                "nn.MixtureOfExperts",
                {"x": coarse(12, 8)},
                module,
                module,
                config={**config, "renormalize": renormalize},
                weights=export(module, path),
            )
