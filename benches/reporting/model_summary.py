"""A paragraph about each case of the model benchmark."""

from .markdown import show_time
from .model_results import DEFAULT, FIRST_STEP_TARGETS, MEMORY_TARGETS, Case, Step, Targets
from .wording import fraction_of, listed, name_of, rounded_down, rounded_up, times

STOCK_MEMORY = "stock Burn's memory"


def settings_name(tuning: str) -> str:
    return DEFAULT if tuning == DEFAULT else "tuned"


def as_fast_as(speed_ups: dict[str, float]) -> str:
    return listed(
        [
            f"{times(rounded_down(factor))} as fast as {name_of(peer)}"
            for peer, factor in speed_ups.items()
        ]
    )


def against_peers(step: Step) -> list[str]:
    ahead = {peer: factor for peer, factor in step.speed_ups.items() if factor >= 1}
    behind = [
        f"{times(rounded_up(1 / factor))} as long as {name_of(peer)}"
        for peer, factor in step.speed_ups.items()
        if factor < 1
    ]
    sentences = [f"That is {as_fast_as(ahead)}."] if ahead else []
    if behind:
        sentences.append(f"It takes {listed(behind)}.")
    if step.memory_ratio:
        sentences.append(f"It needs {fraction_of(step.memory_ratio, STOCK_MEMORY)}.")
    return sentences


def against_targets(step: Step, targets: Targets) -> list[str]:
    speed_ups, memory_ratio = step.speed_ups, step.memory_ratio
    met = {
        f"speed against {name_of(peer)}": speed_ups[peer] >= least
        for peer, least in targets.speed_ups.items()
        if peer in speed_ups
    }
    if memory_ratio:
        met["memory"] = memory_ratio <= targets.memory
    memory = fraction_of(targets.memory, STOCK_MEMORY)
    sentences = [f"The target is to be {as_fast_as(targets.speed_ups)}, in {memory}."]
    if missed := [f"on {part}" for part, is_met in met.items() if not is_met]:
        return [*sentences, f"Kindling **misses** it {listed(missed)}."]
    if len(met) <= len(targets.speed_ups):
        return [*sentences, "This run did not measure all of that."]
    return [*sentences, "Kindling meets it."]


def verdict(is_met: bool) -> str:
    return "meets" if is_met else "**misses**"


def against_pytorch(step: Step) -> list[str]:
    figures = {
        "time": (step.time_ratio, step.time_target),
        "memory": (step.memory_ratio_to_torch, step.among(MEMORY_TARGETS)),
    }
    return [
        f"It takes {rounded_up(ratio):.2f} of the {what} of PyTorch's fastest mode, "
        f"which {verdict(ratio <= target)} the target of {target:g}."
        for what, (ratio, target) in figures.items()
        if ratio and target
    ]


def first_step(step: Step) -> list[str]:
    seconds, targets = step.first_step_s, FIRST_STEP_TARGETS.get(step.model)
    if not seconds:
        return []
    sentence = (
        f"The first step ends {seconds['cold']:.1f} s after the start with no kernel cache, "
        f"and {seconds['cached']:.1f} s after it with one"
    )
    if targets:
        is_met = all(seconds[start] <= most for start, most in targets.items())
        limits = f"{targets['cold']:g} s and {targets['cached']:g} s"
        sentence += f", which {verdict(is_met)} the target of {limits}"
    return [f"{sentence}."]


def time_sentence(step: Step) -> str:
    settings = f"With Burn's {settings_name(step.tuning)} settings"
    if "kindling" not in step.us:
        return f"{settings}, Kindling's step was not timed."
    return (
        f"{settings}, Kindling's step takes {show_time(step.us['kindling'])} µs on {step.runtime}."
    )


def paragraph(case: Case) -> str:
    step = case.headline
    sentences = [f"**{step.title}.**", time_sentence(step), *against_peers(step)]
    if step.targets:
        sentences += against_targets(step, step.targets)
    sentences += [*against_pytorch(step), *first_step(step)]
    sentences += map(time_sentence, case.others)
    if step.tuning != DEFAULT:
        sentences.append("The default settings, which a user gets, were not measured.")
    if untimed := sum(v.contestant != "kindling" and v.us is None for v in case.versions):
        sentences.append(f"The run could not time {untimed} of the peers' versions.")
    return " ".join(sentences)
