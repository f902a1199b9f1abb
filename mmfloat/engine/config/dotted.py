"""Settings by names such as 'train_cfg.max_epochs', as --cfg-options writes them."""

from typing import Any

from mmfloat.errors import UserError, suggest


def lookup(settings: Any, dotted: str) -> Any:
    """None if it is not set."""
    for key in dotted.split("."):
        settings = settings.get(key) if hasattr(settings, "get") else None
    return settings


def assign(settings: Any, dotted: str, value: Any, may_create: bool = False) -> None:
    """Unless it `may_create` them, all but the last of the names must exist."""
    *parents, last = dotted.split(".")
    try:
        for key in parents:
            if isinstance(settings, list):
                settings = settings[int(key)]
                continue
            if may_create and settings.get(key) is None:
                settings[key] = {}
            if key not in settings:
                raise UserError(f"The override '{dotted}' matches no setting. {suggest(key, settings)}")
            settings = settings[key]
        settings[int(last) if isinstance(settings, list) else last] = value
    except (IndexError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"The override '{dotted}' matches no setting.") from error
