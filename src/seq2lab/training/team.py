"""The processes that train one model together, and the few things that they tell each other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from torch import distributed

from seq2lab.errors import UserError

T = TypeVar("T")


class Lost(distributed.DistError):
    """Another process of the team has gone."""


def is_lost_contact(error: RuntimeError) -> bool:
    return isinstance(error, distributed.DistError) or "gloo" in str(error)  # Gloo's errors have no class


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    group: Any = None  # a gloo process group, so that no exchange waits for a GPU
    trainer_arguments: dict[str, Any] = field(default_factory=dict)  # where Lightning is to run

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`, in the order of the ranks."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value, group=self.group)
        return values

    def lead(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0 alone. Every rank gets its result, or its error."""
        outcome: Any = self.gather(_outcome(work) if self.leads else None)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def in_turn(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0, then on the others. Each keeps its own result, but all get anyone's error."""
        outcome = None
        for is_my_turn in (self.leads, not self.leads):
            if is_my_turn:
                outcome = _outcome(work)
            for rank, error in enumerate(self.gather(outcome if isinstance(outcome, Exception) else None)):
                if error:
                    raise UserError(f"On rank {rank}: {error}") if rank else error
        return outcome  # type: ignore[return-value]


def _outcome(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except (UserError, OSError) as error:
        return error
