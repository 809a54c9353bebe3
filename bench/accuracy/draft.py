"""A job as it is being put together, and its source."""

import random
import re
from dataclasses import dataclass, field
from string import Template

from accuracy.languages import Keeper
from accuracy.programs import Runtime

MIB = 1 << 20
VERBS = ["load", "encode", "update", "gather", "score", "refine", "merge", "index", "track"]
NOUNS = ["batch", "mesh", "history", "features", "rows", "state", "tiles", "metrics", "plan"]
PARTS = ("prepare", "common", "special", "finish")


def fill(template: str, **values: object) -> str:
    """Substitutes, indenting a value's later lines as far as its first."""
    lines = []
    for line in template.split("\n"):
        indent = line[: len(line) - len(line.lstrip())]
        indented = {key: str(value).replace("\n", "\n" + indent) for key, value in values.items()}
        lines.append(Template(line).substitute(indented))
    return "\n".join(lines)


@dataclass
class Draft:
    random: random.Random
    runtime: Runtime
    steps: int
    pause: float
    print_every: int
    workers: int
    everyone: bool  # all workers do what is special; under PyTorch, in place of the trainer
    start_method: str
    ending: str = "exit"
    held_mib: float = 0  # by the whole job, apart from its trouble
    limit_mib: int | None = None
    data_mib: int = 1
    descriptor_limit: int | None = None
    stop_after_s: float | None = None  # from its first step
    traits: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    calls: dict[str, list[str]] = field(default_factory=lambda: {part: [] for part in PARTS})

    def name(self) -> str:
        words = self.random.choice(VERBS), self.random.choice(NOUNS)
        return f"{words[0]}_{words[1]}_{len(self.definitions)}"

    def mib(self, least: float, most: float) -> int:
        return int(self.random.uniform(least, most) * MIB)

    def copies(self, part: str) -> int:
        """How many processes run a part at every step."""
        everywhere = part == "common" or (part == "special" and self.everyone)
        return self.workers if self.runtime.name == "workers" and everywhere else 1

    def store(self, size: int) -> tuple[Keeper, str]:
        """Declares a container for entries of that size."""
        keepers = [keeper for keeper in self.runtime.language.keepers if size <= keeper.most_bytes]
        keeper, store = self.random.choice(keepers), self.name()
        self.definitions.append(fill(keeper.declare, store=store))
        return keeper, store

    def add(self, part: str, body: str, when: str = "", guilty: bool = False) -> None:
        """Has a part call `body`, through one to three functions."""
        language = self.runtime.language
        if not guilty:
            body = body.replace("@", "")
        for _ in range(self.random.randint(1, 3)):
            name = self.name()
            self.definitions.append(fill(language.function, name=name, body=body))
            body = fill(language.call, name=name)
        call = fill(language.when, condition=when, body=body) if when else body
        self.calls[part].insert(self.random.randint(0, len(self.calls[part])), call)

    def source(self) -> tuple[str, list[int]]:
        """The program, and the lines that a finding may name."""
        language = self.runtime.language
        in_python = language.suffix == ".py"
        parts = [
            fill(language.function, name=part, body="\n".join(calls) or "pass" * in_python)
            for part, calls in self.calls.items()
        ]
        signal = {"sigkill": 9, "sigterm": 15}.get(self.ending)
        kill = f"os.kill(os.getpid(), {signal})" if in_python else f"raise({signal})"
        text = fill(
            self.runtime.program,
            imports=self.runtime.imports,
            definitions="\n".join(self.definitions + parts),
            steps=self.steps,
            pause=self.pause,
            print_every=self.print_every,
            workers=self.workers,
            chosen=self.random.randrange(self.workers),
            everyone=self.everyone,
            start_method=self.start_method,
            end=kill if signal else "",
        )
        lines = [n for n, line in enumerate(text.split("\n"), 1) if re.match(r"\s*@", line)]
        return text.replace("@", ""), lines
