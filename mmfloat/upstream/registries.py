"""Looking into registries without running anything."""

from typing import Any


def registered_class(registry: Any, name: str) -> Any | None:
    """What is registered as `name`. `Registry.get` would go on to import any dotted name, such as 'os.system'."""
    scope, _, key = name.rpartition(".")
    if scope in ("mmdet", "mmyolo") and scope != registry.scope:
        registry = registry.root.children.get(scope)
    elif scope and scope != registry.scope:
        return None
    while registry is not None:
        if key not in registry.module_dict:
            registry.import_from_location()
        if key in registry.module_dict:
            return registry.module_dict[key]
        registry = registry.parent
    return None
