"""PyTorch Geometric's layers, whose weights are loaded into Kindling's."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch_geometric
from against_torch_layers import coarse, export
from checks import Checks
from program import Program
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_peer import agree_with_parameters

NODES, WIDTH = 7, 6
# Node 2 has two loops and node 4 has one. 0 -> 1 is repeated, and no edge goes to 5 or 6.
SOURCES = [0, 0, 2, 2, 3, 1, 4, 5, 3, 0, 1]
TARGETS = [1, 1, 2, 2, 1, 2, 4, 0, 4, 3, 0]


def run(checks: Checks, kindling: Program) -> None:
    print(f"pyg: version {torch_geometric.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        layers(checks, kindling, Path(folder) / "layer.safetensors")


def layers(checks: Checks, kindling: Program, path: Path) -> None:
    edges = torch.tensor([SOURCES, TARGETS])

    def check(
        name: str, module: torch.nn.Module, targets: list[int] | None = None, **config: object
    ) -> None:
        inputs = {"x": coarse(NODES, WIDTH)} | ({"targets": coarse(*targets)} if targets else {})
        forward: Callable[..., torch.Tensor] = (
            (lambda *ends: module(ends, edges)) if targets else (lambda x: module(x, edges))
        )
        with checks.case(f"importing {name} {config}"):
            agree_with_parameters(
                kindling,
                f"nn.{name}",
                inputs,
                forward,
                module,
                config={"d_input": WIDTH, **config},
                weights=export(module, path),
                sources=SOURCES,
                targets=TARGETS,
            )

    # Square weights would load without complaint if they were not transposed.
    for usual in [True, False]:
        gcn = GCNConv(WIDTH, WIDTH, add_self_loops=usual, bias=usual)
        check("GcnConv", gcn, d_output=WIDTH, self_loops=usual, bias=usual)
        # If no node's scores differ in sign, `att_dst` has a gradient of 0, and its check fails.
        for concat in [True, False]:
            shared = {"heads": 2, "concat": concat, "negative_slope": 0.3, "dropout": 0}
            gat = GATConv(WIDTH, 3, add_self_loops=usual, bias=usual, **shared)
            check("GatConv", gat, None, head_dim=3, self_loops=usual, bias=usual, **shared)
    for pooling in ["Sum", "Mean", "Max", "Min"]:
        sage = SAGEConv(WIDTH, WIDTH, aggr=pooling.lower())
        check("SageConv", sage, d_output=WIDTH, pooling=pooling, bias=True)
    sage = SAGEConv((WIDTH, 3), 4, bias=False)
    check("SageConv", sage, [5, 3], d_output=4, d_target=3, pooling="Mean", bias=False)
