"""Seeded jobs whose memory outside the allocator is known, as Stormlog's events."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MIB = 1 << 20
START = 1_800_000_000 * 10**9
SPIKE, DRIFT, FRAGMENTATION = "transient_spike", "persistent_drift", "fragmentation_like"
# Each fault's classes, and the fewest samples that can show it.
FAULTS = {
    "none": (set(), 20),
    "spike": ({SPIKE}, 20),
    "drift": ({DRIFT}, 20),
    "stairs": ({DRIFT}, 60),
    "slow drift": ({DRIFT}, 300),
    "late drift": ({DRIFT}, 120),
    "drift and spike": ({DRIFT, SPIKE}, 60),
    "fragmentation": ({FRAGMENTATION}, 20),
}
HABITS = ("steady", "warm-up", "workspace", "saw", "square", "activations")
Curve = Callable[[int], float]


@dataclass
class Rank:
    """Sizes are in MiB."""

    fault: str
    habit: str
    total: int
    gaps: list[float]
    reserved: float
    allocated: list[float]

    @property
    def classes(self) -> set[str]:
        return FAULTS[self.fault][0]


def habit_curve(rng: random.Random, habit: str, count: int, size: float) -> Curve:
    """What a healthy job does."""
    settled = rng.uniform(0.03, 0.25) * count
    moment = rng.randrange(2, count - 1)
    period = rng.uniform(3, max(3, min(40, count / 12)))
    duty = rng.uniform(0.15, 0.6)
    curves: dict[str, Curve] = {
        "warm-up": lambda i: size * min(i / settled, 1),
        "workspace": lambda i: size * (i >= moment),
        "saw": lambda i: size * (i / period % 1),
        "square": lambda i: size * (i / period % 1 < duty),
    }
    return curves.get(habit, lambda _: 0)


def fault_curve(rng: random.Random, fault: str, count: int, total: int) -> Curve:
    size = rng.uniform(0.1, 0.25) * total
    moment = rng.randrange(count // 5, count * 9 // 10)
    width = rng.randint(1, max(1, count // 30))
    onset, stairs = rng.uniform(0.3, 0.65), rng.randint(8, 20)
    curves: dict[str, Curve] = {
        "spike": lambda i: size * (moment <= i < moment + width),
        "drift": lambda i: size * i / count,
        "stairs": lambda i: size * math.floor(stairs * i / count) / stairs,
        "slow drift": lambda i: size / 6 * i / count,
        "late drift": lambda i: size * max(i / count - onset, 0),
        "drift and spike": lambda i: size * (i / count + (moment <= i < moment + width)),
    }
    return curves.get(fault, lambda _: 0)


def make_rank(rng: random.Random, fault: str, count: int, total: int) -> Rank:
    habit = rng.choice(HABITS)
    usual = habit_curve(
        rng, habit, count, rng.uniform(0.01, 0.08 if fault == "none" else 0.025) * total
    )
    unusual = fault_curve(rng, fault, count, total)
    context = rng.uniform(0.055 if fault == "fragmentation" else 0.02, 0.08) * total
    noise = rng.choice((0, 0.0001, 0.001, 0.002)) * total
    gaps = [context + usual(i) + unusual(i) + rng.gauss(0, noise) for i in range(count)]
    reserved, period = rng.uniform(0.15, 0.35) * total, rng.uniform(3, 9)
    if fault == "fragmentation":
        share = rng.uniform(0.3, 0.6)
        shares = [share + rng.uniform(-0.05, 0.05) for _ in range(count)]
    elif habit == "activations":
        shares = [0.25 + 0.72 * abs(math.sin(i * math.pi / period)) ** 2 for i in range(count)]
    else:
        shares = [0.93] * count
    return Rank(fault, habit, total, gaps, reserved, [share * reserved for share in shares])


def make_job(seed: int, fault: str, longest: int = 2000) -> list[Rank]:
    """One rank has the fault."""
    rng = random.Random(f"{fault} {seed}")
    fewest = FAULTS[fault][1]
    count = round(fewest * (longest / fewest) ** rng.random())
    total, size = rng.choice((8, 16, 40, 80)) * 1024, rng.choice((1, 1, 2, 4, 8))
    culprit = rng.randrange(size)
    return [make_rank(rng, fault if i == culprit else "none", count, total) for i in range(size)]


def events_of(ranks: list[Rank]) -> list[dict[str, Any]]:
    """In one session, since Stormlog reads no more."""
    return [
        {
            "schema_version": 3,
            "session_id": "gaps",
            "timestamp_ns": START + i * 10**8 + number * 1000,
            "event_type": "sample",
            "collector": "stormlog.cuda_tracker",
            "sampling_interval_ms": 100,
            "pid": 4000 + number,
            "host": "node0",
            "job_id": "812",
            "rank": number,
            "local_rank": number,
            "world_size": len(ranks),
            "device_id": 0,
            "allocator_allocated_bytes": int(allocated * MIB),
            "allocator_reserved_bytes": int(rank.reserved * MIB),
            "allocator_active_bytes": None,
            "allocator_inactive_bytes": (
                int((rank.reserved - allocated) * MIB) if rank.fault == "fragmentation" else 0
            ),
            "allocator_change_bytes": 0,
            "device_used_bytes": int((rank.reserved + gap) * MIB),
            "device_free_bytes": None,
            "device_total_bytes": rank.total * MIB,
            "context": None,
            "metadata": {},
        }
        for number, rank in enumerate(ranks)
        for i, (gap, allocated) in enumerate(zip(rank.gaps, rank.allocated, strict=True))
    ]


def true_classes(ranks: list[Rank]) -> set[tuple[int, str]]:
    return {(number, name) for number, rank in enumerate(ranks) for name in rank.classes}
