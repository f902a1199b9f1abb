"""What mmfloat's hooks have in common."""

from typing import TYPE_CHECKING

from mmengine.hooks import Hook

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner


class FloatHook(Hook):
    """A hook that needs nothing from mmengine's message hub. It has mmengine's methods, and one more."""

    def after_last_epoch(self, runner: "FloatRunner") -> None:
        """After the last validation, however the run came to end, and before its last checkpoint is saved."""
