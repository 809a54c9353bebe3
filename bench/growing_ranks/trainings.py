"""A second generator, which thinks in training steps and samples, and has other extremes.

Curves here take the number of a sample, and give MiB.
"""

import math
import random
from collections.abc import Callable

from growing_ranks.cases import Case, Curve, Rank, pulses, ramp, stairs


class Training:
    """Ranks that load a model, and then repeat a step."""

    def __init__(self, seed: int, kind: str, longest: int) -> None:
        self.rng = rng = random.Random(f"training {seed}")
        count = rng.choice([2, 3, 4, 6, 8, 12, 32, 64])
        self.samples = round(30 * (min(longest, 40000 / count) / 30) ** rng.random())
        if "MiB a step" in kind:
            count, self.samples = min(count, 8), rng.randint(longest * 2 // 5, longest)
        self.level = rng.choice([1024, 2048, 4096, 8192, 30000])
        self.step = rng.choice([3, 4, 5, 8, 10, 20] if self.samples > 200 else [3, 4])
        self.warm = 0.0
        self.culprit = 0 if "rank 0" in kind else rng.randrange(count)
        self.curves: list[list[Curve]] = [[] for _ in range(count)]
        self.faults: dict[int, Curve] = {}
        ranks = [Rank(ticks=list(range(self.samples))) for _ in range(count)]
        self.case = Case(seed, kind, rng, self.samples, 10**8, self.level, ranks)
        self.case.noise = rng.choice([0, 2, 8, 32, 64]) * min(self.level / 4096, 1)

    def others(self) -> list[int]:
        return [number for number in range(len(self.curves)) if number != self.culprit]

    def load(self) -> None:
        case, rng, kind = self.case, self.rng, self.case.kind
        staggered = case.has("staggered", 1 if "staggered" in kind else 0.15)
        stages = case.has("stages", 1 if "pipeline" in kind else 0.15)
        loads = (staggered or case.has("loading", 0.6)) and "first sample" not in kind
        length = rng.uniform(0.03, 0.1) * self.samples
        for curves in self.curves:
            level = self.level * (rng.uniform(0.3, 2) if stages else 1)
            delay = rng.uniform(0, 0.15) * self.samples * staggered
            curves.append(ramp(-1, 0, level * (0.05 if loads else 1)))
            curves.append(ramp(delay, length, level * 0.95 * loads))
            self.warm = max(self.warm, (delay + length) * loads)

    def cycle(self) -> None:
        case, rng, step, warm = self.case, self.rng, self.step, self.warm
        if not case.has("cycle", 1 if "MiB a step" in case.kind else 0.6):
            return
        case.swing = self.level * rng.uniform(0.1, 1)
        shape = rng.choice(["sine", "triangle", "square"])
        apart = case.has("unsynced", 0.4)
        case.traits += [f"{shape} of {step}"]
        wave: Callable[[float], float] = {
            "sine": lambda turn: (1 - math.cos(2 * math.pi * turn)) / 2,
            "triangle": lambda turn: 1 - abs(2 * turn - 1),
            "square": lambda turn: float(turn >= 0.5),
        }[shape]

        def shifted(shift: int) -> Curve:
            return lambda at: case.swing * wave((round(at) + shift) % step / step) * (at >= warm)

        for curves in self.curves:
            curves.append(shifted(rng.randrange(step) * apart))

    def onset(self) -> float:
        return round(self.rng.uniform(self.warm + 0.2 * self.samples, 0.7 * self.samples)) - 0.5

    def blip(self, number: int, at: float) -> None:
        size = self.level * self.rng.uniform(0.3, 3)
        self.curves[number].append(pulses(at, math.inf, self.rng.randint(1, 3), size))

    def leak(self) -> None:
        begin = (
            0 if "first sample" in self.case.kind else self.rng.choice([self.warm, self.onset()])
        )
        steps = (self.samples - begin) / self.step
        size = 1 if "MiB a step" in self.case.kind else self.case.size(0.15, 2) / steps
        if size * steps < 128:
            begin = self.warm
        self.faults[self.culprit] = stairs(begin + 0.5, self.step, size)

    def jump(self) -> None:
        rng, onset, size = self.rng, self.onset(), self.case.size(0.25, 1.5)
        lead = rng.randint(2, 6) + self.step * (self.case.swing > 0)
        self.faults[self.culprit] = ramp(onset, 0, size)
        victims = self.others()
        if "victim" in self.case.kind:
            victims = rng.choice([victims, [rng.choice(victims)]])
        for number in victims:
            factor = rng.uniform(1.5, 5) if "victim" in self.case.kind else rng.uniform(0.3, 1)
            self.faults[number] = ramp(onset + lead + rng.randint(0, 2), 0, size * factor)
        for _ in range(3 * ("blips" in self.case.kind)):
            self.blip(rng.choice(victims), onset - rng.randint(4, 7))

    def rest(self) -> None:
        for _ in range(self.rng.choice([0, 3])):
            number = self.rng.randrange(len(self.curves))
            self.blip(number, self.rng.uniform(self.warm, self.samples - 6))


TRAININGS: dict[str, Callable[[Training], None]] = {
    "leak on rank 0": Training.leak,
    "leak of 1 MiB a step": Training.leak,
    "leak from the first sample": Training.leak,
    "leak after a staggered warm-up": Training.leak,
    "leak in a pipeline": Training.leak,
    "jump with a larger victim": Training.jump,
    "jump after blips": Training.jump,
    "jump after a staggered warm-up": Training.jump,
    "jump in a pipeline": Training.jump,
    "healthy training": Training.rest,
    "healthy staggered warm-up": Training.rest,
    "healthy pipeline": Training.rest,
}


def make_training(seed: int, longest: int = 5000) -> Case:
    kind = list(TRAININGS)[seed % len(TRAININGS)]
    job = Training(seed, kind, longest)
    job.load()
    job.cycle()
    TRAININGS[kind](job)

    def by_share(curve: Curve) -> Curve:
        return lambda time: curve(time * job.samples)

    for number, rank in enumerate(job.case.ranks):
        rank.curves = [by_share(curve) for curve in job.curves[number]]
        rank.fault = by_share(job.faults.get(number, rank.fault))
    job.case.culprit = job.culprit if job.faults else None
    return job.case
