"""From a fixed camera's footage to the litter that passes in an hour: `run_count`."""

from mmfloat.transport.run import run_count

__all__ = ["run_count"]
