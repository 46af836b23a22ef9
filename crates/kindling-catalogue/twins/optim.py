"""One step of AdamW."""

import torch
from torch.optim.adamw import adamw

from .twin import Case, Twin, widened


def fused_adamw(case: Case) -> Twin:
    number, rate, decay, epsilon = (
        case.settings[name] for name in ("number", "rate", "weight_decay", "epsilon")
    )
    beta_1, beta_2 = case.settings["betas"]

    def formula(
        weight: torch.Tensor, grad: torch.Tensor, first: torch.Tensor, second: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        grad = widened(grad)
        first, second = first.lerp(grad, 1 - beta_1), second.lerp(grad.square(), 1 - beta_2)
        spread = (second / (1 - beta_2**number)).sqrt() + epsilon
        change = rate / (1 - beta_1**number) * first / spread
        return (widened(weight) * (1 - rate * decay) - change).to(weight.dtype), first, second

    def fused(
        weight: torch.Tensor, grad: torch.Tensor, first: torch.Tensor, second: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        """PyTorch's own kernel, which works in place, and on tensors of one type."""
        wide, done = widened(weight), torch.full((), number - 1.0, device=weight.device)
        settings = {
            "beta1": beta_1,
            "beta2": beta_2,
            "lr": rate,
            "weight_decay": decay,
            "eps": epsilon,
        }
        tensors = [wide], [widened(grad)], [first], [second]
        adamw(*tensors, [], [done], fused=True, amsgrad=False, maximize=False, **settings)
        return wide.to(weight.dtype), first, second

    return Twin({"formula": formula, "fused": fused}, ["formula"])
