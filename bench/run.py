"""One run of the benchmark: its settings, whose turn it is, and what was measured so far."""

import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.figures import Contender, Figure, Results
from bench.operators import Operator
from bench.report import number


@dataclass
class Run:
    folder: Path
    operators: Mapping[Contender, Operator]
    repeats: int
    peer_repeats: int
    large_repeats: int
    large_peer: bool
    dns_cache: bool
    scale: float
    results: Results = field(default_factory=Results)
    began: float = field(default_factory=time.monotonic)

    def turns(self, repeats: Mapping[Contender, int] | None = None) -> Iterator[Contender]:
        """Interleave the contenders, so that the machine's drift falls on all alike."""
        contenders: list[Contender] = ["floor", *self.operators]
        counts = {each: (repeats or {}).get(each, self.repeats) for each in contenders}
        for repeat in range(max(counts.values())):
            yield from (each for each, count in counts.items() if repeat < count)

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def new_folder(self, purpose: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.folder))

    def record(self, figure: Figure, contender: Contender, value: float) -> None:
        self.results.add(figure, contender, value)
        self.say(f"  {contender:8}{number(value):>8}  {figure.name}")

    def say(self, message: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - self.began), 60)
        print(f"{minutes:3}:{seconds:02} {message}", file=sys.stderr, flush=True)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure inside is reported, and costs no other measurement."""
        try:
            yield
        except Exception as error:
            with (self.folder / "failures.log").open("a") as log:
                print(what, traceback.format_exc(), sep="\n", file=log)
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            self.results.failures.append(f"{what}: {type(cause).__name__}: {cause}")
            self.say(f"FAILED {self.results.failures[-1]}")
