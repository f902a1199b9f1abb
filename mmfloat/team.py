"""The processes that torchrun started for one command. They share files, and so need little else of each other."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from mmfloat.errors import UserError
from mmfloat.threads import available_threads

Value = TypeVar("Value")
# Ranks wait for each other's last files, which may be long videos.
PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    on_this_machine: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def threads(self) -> int:
        return max(available_threads() // self.on_this_machine, 1)

    def from_leader(self, make: Callable[[], Value]) -> Value:
        """Only the leader calls `make`. All get its value, or its refusal."""
        if self.size == 1:
            return make()
        from torch import distributed

        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome = [make()]
            except UserError as error:
                outcome = [UserError(str(error))]
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], UserError):
            raise outcome[0]
        return outcome[0]

    def gather(self) -> None:
        """Waits for all. A rank that is lost is no reason to fail, since the leader does what it left."""
        if self.size > 1:
            from torch import distributed

            with suppress(RuntimeError):
                distributed.barrier()


ALONE = Team()


@contextmanager
def joined_team() -> Iterator[Team]:
    """Each rank takes one of its machine's GPUs, if there are any."""
    if (size := int(os.environ.get("WORLD_SIZE", 1))) < 2 or "RANK" not in os.environ:
        yield ALONE
        return
    import torch

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    try:
        torch.distributed.init_process_group("gloo", timeout=PATIENCE)
    except ValueError as error:
        raise UserError(
            f"WORLD_SIZE is {size}, but the other ranks cannot be found ({error}). Use torchrun."
        ) from error
    try:
        yield Team(int(os.environ["RANK"]), size, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    finally:
        torch.distributed.destroy_process_group()
