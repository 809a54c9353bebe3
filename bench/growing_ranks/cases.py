"""Draws a job's memory: what all healthy jobs do, in any mixture, and then perhaps a fault.

Times are shares of the run, and sizes are MiB.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

Curve = Callable[[float], float]


@dataclass
class Rank:
    curves: list[Curve] = field(default_factory=list)
    fault: Curve = lambda _: 0
    ticks: list[float] = field(default_factory=list)  # when it is sampled, in the run's intervals
    stride: int = 1


@dataclass
class Case:
    seed: int
    kind: str
    rng: random.Random
    samples: int
    interval_ns: int
    level: float
    ranks: list[Rank]
    traits: list[str] = field(default_factory=list)
    warm: float = 0  # when the last rank is warmed up
    swing: float = 0
    period: float = 0
    noise: float = 0
    culprit: int | None = None
    onset: float = 1

    def __str__(self) -> str:
        size = f"{len(self.ranks)} ranks x {self.samples}"
        return f"{self.seed} {self.kind}, {size}, rank {self.culprit}: {' '.join(self.traits)}"

    def has(self, trait: str, chance: float) -> bool:
        drawn = self.rng.random() < chance
        self.traits += [trait] * drawn
        return drawn

    def size(self, least: float, most: float) -> float:
        """In parts of a rank's usual level, with small ones as likely as large."""
        return self.level * least * float((most / least) ** self.rng.random())


def ramp(begin: float, length: float, size: float) -> Curve:
    return lambda time: size * min(max((time - begin) / max(length, 1e-9), 0), 1)


def stairs(begin: float, tread: float, size: float) -> Curve:
    return lambda time: size * ((time - begin) // tread + 1) if time >= begin else 0


def pulses(begin: float, period: float, length: float, size: float) -> Curve:
    return lambda time: size if time >= begin and (time - begin) % period < length else 0


def teeth(begin: float, period: float, size: float) -> Curve:
    return lambda time: size * ((time - begin) % period) / period if time >= begin else 0


def add_warm_up(case: Case) -> None:
    rng, loaded = case.rng, 0.0
    if case.has("warm-up", 0.8):
        loaded = case.level * rng.uniform(0.7, 0.98)
    length = (
        rng.uniform(0.2, 0.35) if loaded and case.has("long", 0.25) else rng.uniform(0.02, 0.15)
    )
    stages = rng.randint(2, 4) if loaded and case.has("stages", 0.5) else 1
    slope = rng.choice([0, 0.3, 0.6]) * length / stages
    extra = case.size(0.2, 2) if loaded and case.has("large-rank-0", 0.35) else 0
    uneven = case.has("uneven", 0.2)
    for number, rank in enumerate(case.ranks):
        scale = rng.uniform(0.6, 1.6) if uneven else 1
        rank.curves.append(ramp(-1, 0, (case.level - loaded) * scale))
        for stage in range(stages):
            begin = length / stages * (stage + rng.uniform(0.1, 0.4 if slope else 1))
            size = (loaded * scale + extra * (number == 0)) / stages
            rank.curves.append(ramp(begin, slope, size))
        if loaded and rng.random() < 0.1:
            rank.curves.append(pulses(length * 0.8, 2, length * 0.2, case.size(0.2, 1)))
    case.warm = length if loaded else 0


def add_cycle(case: Case) -> None:
    rng = case.rng
    large = case.kind == "leak under a cycle"
    if not case.has("cycle", 1 if large else 0.5):
        return
    case.swing = case.size(1, 4) if large else case.size(0.05, 1.5)
    case.period = rng.uniform(3, max(case.samples / 15, 4)) / case.samples
    sawtooth, apart, duty = (
        case.has("sawtooth", 0.4),
        case.has("unsynced", 0.4),
        rng.uniform(0.2, 0.7),
    )
    for rank in case.ranks:
        begin = case.warm + case.period * rng.random() * apart
        rank.curves.append(
            teeth(begin, case.period, case.swing)
            if sawtooth
            else pulses(begin, case.period, case.period * duty, case.swing)
        )


def add_disturbances(case: Case) -> None:
    rng, tick = case.rng, 1 / case.samples
    if case.has("evaluation", 0.3):
        period = rng.uniform(0.08, 0.25)
        rank = case.ranks[0] if rng.random() < 0.7 else rng.choice(case.ranks)
        length = period * rng.uniform(0.1, 0.35)
        rank.curves.append(pulses(case.warm + period / 2, period, length, case.size(0.2, 2)))
    for _ in range(rng.randint(1, 4) if case.has("blips", 0.5) else 0):
        length = rng.uniform(tick, max(0.03, 3 * tick))
        blip = pulses(rng.uniform(case.warm, 0.9), 2, length, case.size(0.3, 5))
        rng.choice(case.ranks).curves.append(blip)
    if case.has("dip", 0.15):
        length = rng.uniform(tick, max(0.02, 2 * tick))
        dip = pulses(rng.uniform(case.warm + 0.1, 0.9), 2, length, -case.size(0.15, 0.5))
        rng.choice(case.ranks).curves.append(dip)
    if case.has("common-step", 0.2):
        step = ramp(rng.uniform(case.warm + 0.05, 0.9), 0, case.size(0.1, 0.4))
        for rank in case.ranks:
            rank.curves.append(step)
    if case.has("creep", 0.3):
        for rank in case.ranks:
            rank.curves.append(ramp(0, 1, case.size(0.002, 0.02)))
    if case.has("noise", 0.7):
        case.noise = case.size(0.001, 0.03)


def add_jump(case: Case, followers: bool, late: bool) -> None:
    """A lead of under a cycle shows only if the jump is larger than the cycle."""
    rng, tick = case.rng, 1 / case.samples
    size = case.size(0.25, 3)
    lead = max(rng.uniform(3, 12) * tick * case.ranks[0].stride, rng.uniform(0, 0.05))
    lead += case.period * (size < 1.5 * case.swing)
    length = rng.choice([0, 0, rng.uniform(1, 8) * tick])
    case.onset = (
        1 - rng.uniform(0.04, 0.1) - 4 * tick if late else rng.uniform(case.warm + 0.15, 0.8)
    )
    for number, rank in enumerate(case.ranks):
        if number == case.culprit:
            rank.fault = ramp(case.onset, length, size)
        elif followers:
            delay = lead * rng.uniform(1, 1.6)
            rank.fault = ramp(case.onset + delay, length, size * rng.uniform(0.2, 1.3))


def add_leak(case: Case) -> None:
    rng = case.rng
    size = (
        case.size(0.2, 1) if case.kind in ("slow leak", "leak under a cycle") else case.size(0.4, 4)
    )
    case.onset = rng.choice([case.warm, rng.uniform(case.warm, 0.6)])
    left = 1 - case.onset
    steps = rng.randint(4, 40)
    for number, rank in enumerate(case.ranks):
        if number == case.culprit and case.kind == "stepwise leak":
            rank.fault = stairs(case.onset + 1 / case.samples, left / steps, size / steps)
        elif number == case.culprit:
            rank.fault = ramp(case.onset, left, size)
        elif case.kind == "leak that spreads":
            rank.fault = ramp(case.onset + left * rng.uniform(0.3, 0.6), left, size)
        if case.kind == "leak among growing ranks":
            rank.curves.append(ramp(case.warm, 1, size / rng.uniform(2.8, 3.2)))


def add_common_growth(case: Case) -> None:
    rng, size = case.rng, case.size(0.3, 2)
    begin = rng.uniform(case.warm, 0.7)
    length = rng.choice([0, 0.05, 1])
    for rank in case.ranks:
        jitter = rng.uniform(0, 0.5) / case.samples
        rank.curves.append(ramp(begin + jitter, length, size * rng.uniform(0.9, 1.1)))


FAULTS: dict[str, Callable[[Case], None]] = {
    "jump that spreads": lambda case: add_jump(case, followers=True, late=False),
    "lone jump": lambda case: add_jump(case, followers=False, late=False),
    "jump near the end": lambda case: add_jump(case, followers=False, late=True),
    "slow leak": add_leak,
    "stepwise leak": add_leak,
    "leak under a cycle": add_leak,
    "leak that spreads": add_leak,
    "leak among growing ranks": add_leak,
}
HEALTHY: dict[str, Callable[[Case], None]] = {
    "healthy": lambda _: None,
    "all grow alike": add_common_growth,
}
KINDS = [*FAULTS, "healthy", "healthy", "healthy", "all grow alike"]


def choose_ticks(case: Case) -> None:
    rng = case.rng
    late, early = case.has("late-start", 0.25), case.has("early-end", 0.2)
    gaps, offset = case.has("missing-samples", 0.25), case.has("offset-samples", 0.5)
    odd = rng.choice(case.ranks)
    for number, rank in enumerate(case.ranks):
        first, last = 0.0, 1.0
        if late and rank is odd:
            first = rng.uniform(0.05, 0.8) * min(case.onset, 0.5)
        elif early and number != case.culprit and rng.random() < 0.4:
            last = rng.uniform(min(case.onset + 0.1, 0.7), 1)
        shift = rng.random() * offset
        ticks = range(round(first * case.samples), round(last * case.samples), rank.stride)
        rank.ticks = [tick + shift for tick in ticks if not gaps or rng.random() > 0.1]


def make_case(seed: int, longest: int = 1500) -> Case:
    rng = random.Random(seed)
    count = rng.choice([2, 2, 3, 4, 4, 8, 8, 16])
    case = Case(
        seed=seed,
        kind=KINDS[seed % len(KINDS)],
        rng=rng,
        samples=round(80 * (longest / 80) ** rng.random()),
        interval_ns=rng.choice([50, 100, 100, 500, 1000]) * 10**6,
        level=400 * 50 ** rng.random(),
        ranks=[Rank() for _ in range(count)],
    )
    if case.samples > 200 and case.has("intervals", 0.2):
        for rank in case.ranks[::2]:
            rank.stride = 2
    add_warm_up(case)
    add_cycle(case)
    add_disturbances(case)
    if case.kind in FAULTS:
        case.culprit = rng.randrange(count)
    (FAULTS | HEALTHY)[case.kind](case)
    choose_ticks(case)
    return case


def readings(case: Case, number: int) -> list[tuple[int, int, int]]:
    """A rank's samples: nanoseconds, its bytes, and how many of them are the fault's."""
    rank, rng, rows = case.ranks[number], random.Random(f"{case.seed} {number}"), []
    for tick in rank.ticks:
        time = tick / case.samples
        usual = sum(curve(time) for curve in rank.curves) + case.noise * rng.random()
        fault = int(rank.fault(time) * 256) << 12
        rows.append(
            (round(tick * case.interval_ns), (int(max(usual, 1) * 256) << 12) + fault, fault)
        )
    return rows
