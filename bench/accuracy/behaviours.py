"""What a job does: its one trouble or healthy habit, and the decoys around that."""

from collections.abc import Callable
from dataclasses import dataclass

from accuracy.draft import MIB, Draft, fill


def keep(draft: Draft, size: int, entries: int | None = None) -> tuple[str, str]:
    """The code that adds an entry to a new container of at most `entries`, and that empties it."""
    keeper, store = draft.store(size)
    draft.traits.append(keeper.name)
    code = fill(keeper.keep, store=store, bytes=size)
    if entries is not None:
        code += "\n" + fill(keeper.trim, store=store, count=entries)
    return code, fill(keeper.trim, store=store, count=0)


def per_step(draft: Draft, total: int, steps: int) -> int:
    return total // steps // draft.copies("special") // 4096 * 4096 + 4096


def ballast(draft: Draft) -> None:
    size = draft.mib(20, 150) // draft.copies("common")
    draft.held_mib += size * draft.copies("common") / MIB
    draft.add("common", keep(draft, size)[0], "step == 0")


def churn(draft: Draft) -> None:
    size = draft.random.choice([draft.mib(0.2, 1), draft.mib(2, 8)])
    draft.held_mib += size * draft.copies("common") / MIB
    draft.add("common", keep(draft, size, entries=0)[0])


def reservation(draft: Draft) -> None:
    code = fill(draft.runtime.language.reserve, store=draft.name(), bytes=draft.mib(300, 2000))
    draft.add("common", code, f"step == {draft.random.randrange(draft.steps // 2)}")


def small_cache(draft: Draft) -> None:
    draft.held_mib += 8 * draft.copies("common")
    draft.add("common", keep(draft, draft.mib(0.2, 0.8), entries=10)[0])


DECOYS = (ballast, churn, reservation, small_cache)


def steady(draft: Draft) -> None:
    draft.add("special", keep(draft, draft.mib(0.5, 4), entries=1)[0])


def warm_up(draft: Draft) -> None:
    steps = int(draft.steps * draft.random.uniform(0.1, 0.45))
    size = per_step(draft, draft.mib(60, 250), steps)
    draft.add("special", keep(draft, size)[0], f"step < {steps}")


def bounded_cache(draft: Draft) -> None:
    entries = int(draft.steps * draft.random.uniform(0.15, 0.5))
    size = per_step(draft, draft.mib(50, 200), entries)
    # A DataLoader's workers take turns, so each sees only some of the steps.
    sharers = draft.workers if draft.runtime.name == "torch" and draft.everyone else 1
    draft.add("special", keep(draft, size, entries // sharers)[0])


def sawtooth(draft: Draft) -> None:
    epoch = int(draft.steps / draft.random.uniform(2.6, 7))
    add, empty = keep(draft, per_step(draft, draft.mib(40, 150), epoch))
    draft.add("special", add)
    draft.add("special", empty, f"step % {epoch} < {draft.workers}")


def stream_data(draft: Draft, template: str) -> None:
    draft.data_mib = draft.random.randint(150, 300)
    draft.add("special", fill(template, bytes=draft.data_mib * MIB // draft.steps))


def page_cache(draft: Draft) -> None:
    stream_data(draft, draft.runtime.language.read_file)


def mapped_dataset(draft: Draft) -> None:
    stream_data(draft, draft.runtime.language.touch_mapping)


def stop_at_some_step(draft: Draft, code: str, guilty: bool) -> None:
    step = int(draft.steps * draft.random.uniform(0.3, 0.6))
    draft.everyone &= draft.runtime.name == "torch" and not guilty
    draft.add("special", code, f"step == {step}", guilty)


def idle_server(draft: Draft) -> None:
    draft.everyone = False
    stop_at_some_step(draft, draft.runtime.language.serve, guilty=False)
    draft.stop_after_s = draft.steps * draft.pause + draft.random.uniform(3, 6)


def checkpoint(draft: Draft) -> None:
    code = fill(draft.runtime.language.write_file, bytes=draft.mib(35, 70))
    stop_at_some_step(draft, code, guilty=False)


def silent_computation(draft: Draft) -> None:
    code = fill(draft.runtime.language.compute, seconds=round(draft.random.uniform(3, 6), 1))
    stop_at_some_step(draft, code, guilty=False)


def grow(draft: Draft, make: Callable[[int], str], total: int, start: int = 0) -> None:
    """Adds growth that goes on to the job's end, which may be an OOM kill."""
    draft.add(
        "special", make(per_step(draft, total, draft.steps - start)), f"step >= {start}", True
    )
    if draft.random.random() < 0.4:
        draft.ending = "oom"
        draft.limit_mib = int(draft.runtime.idle_mib + draft.held_mib + total / MIB + 10)
        draft.steps *= 4


def leak_of(draft: Draft, total: int, start: int = 0) -> None:
    def make(size: int) -> str:
        add, empty = keep(draft, size)
        if draft.random.random() < 0.3:
            draft.traits.append("freed at exit")
            draft.add("finish", empty)
        return add

    grow(draft, make, total, start)


def leak(draft: Draft) -> None:
    leak_of(draft, draft.mib(60, 300))


def slow_leak(draft: Draft) -> None:
    leak_of(draft, draft.mib(20, 50))


def late_leak(draft: Draft) -> None:
    leak_of(draft, draft.mib(60, 200), int(draft.steps * draft.random.uniform(0.25, 0.5)))


def leak_under_sawtooth(draft: Draft) -> None:
    sawtooth(draft)
    draft.held_mib += 150
    leak_of(draft, draft.mib(60, 200))


def spike(draft: Draft) -> None:
    size = draft.mib(250, 500) + int(draft.held_mib + draft.runtime.idle_mib) * MIB
    stop_at_some_step(draft, keep(draft, size, entries=0)[0], guilty=True)
    if draft.random.random() < 0.3:
        draft.ending = "oom"
        draft.limit_mib = int(draft.runtime.idle_mib + draft.held_mib + size / MIB * 0.7)


def copy_on_write(draft: Draft) -> None:
    count = draft.random.randint(1_000_000, 2_000_000)
    draft.everyone, draft.start_method = True, "fork"
    draft.add("prepare", f"global paths\npaths = [f'{{i:>30}}' for i in range({count})]")
    stride = count // draft.steps
    draft.add("special", f"@sum(map(len, paths[step * {stride}:(step + 1) * {stride}]))", "", True)


def shared_memory(draft: Draft) -> None:
    template = draft.random.choice(draft.runtime.language.shared_leaks)
    grow(draft, lambda size: fill(template, bytes=size), draft.mib(80, 250))


def fragmentation(draft: Draft) -> None:
    size = draft.random.choice([4000, 20_000, 60_000])
    count = (draft.mib(150, 300) + int(draft.held_mib) * MIB) // size
    every = draft.random.randint(20, 60)
    code = fill(draft.runtime.language.thin_out, bytes=size, count=count, every=every)
    stop_at_some_step(draft, code, guilty=True)


def thrashing(draft: Draft) -> None:
    draft.everyone = False
    room = draft.random.randint(40, 80)
    draft.data_mib = room * 4 + draft.runtime.idle_mib
    draft.limit_mib = int(draft.runtime.idle_mib + draft.held_mib + room)
    draft.add("special", fill(draft.runtime.language.touch_mapping, bytes=room * MIB), guilty=True)
    draft.stop_after_s = draft.steps * draft.pause


def descriptors(draft: Draft) -> None:
    draft.everyone &= draft.runtime.name != "torch"
    draft.descriptor_limit = draft.random.choice([256, 512, 1024])
    leak_one = draft.random.choice(draft.runtime.language.descriptor_leaks)
    each_step = int(draft.descriptor_limit * draft.random.uniform(0.85, 1.4) / draft.steps) + 1
    draft.add("special", "\n".join([leak_one] * each_step), guilty=True)


def crash(draft: Draft) -> None:
    stop_at_some_step(draft, draft.random.choice(draft.runtime.language.crashes), guilty=True)


def hang(draft: Draft) -> None:
    draft.print_every = draft.print_every or 5
    stop_at_some_step(draft, draft.random.choice(draft.runtime.language.deadlocks), guilty=True)
    draft.stop_after_s = draft.steps * draft.pause + draft.random.uniform(6, 9)


@dataclass(frozen=True)
class Behaviour:
    apply: Callable[[Draft], None]
    kind: str | None = None  # of finding; None is healthy
    has_line: bool = True  # if not, a finding need name none, but must name no wrong one
    needs_forks: bool = False


HEALTHY = tuple(
    map(
        Behaviour,
        (
            *(steady, warm_up, bounded_cache, sawtooth, page_cache, mapped_dataset),
            *(idle_server, checkpoint, silent_computation, bounded_cache, sawtooth),
        ),
    )
)
TROUBLED = (
    *[Behaviour(leak, "leak")] * 4,
    *[Behaviour(slow_leak, "leak")] * 2,
    Behaviour(late_leak, "leak"),
    Behaviour(leak_under_sawtooth, "leak"),
    *[Behaviour(spike, "spike")] * 2,
    *[Behaviour(crash, "crash")] * 2,
    *[Behaviour(hang, "hang")] * 2,
    Behaviour(copy_on_write, "copy_on_write", needs_forks=True),
    Behaviour(shared_memory, "shared_memory"),
    Behaviour(fragmentation, "fragmentation", has_line=False),
    Behaviour(thrashing, "thrashing", has_line=False),
    Behaviour(descriptors, "descriptors", has_line=False),
)
