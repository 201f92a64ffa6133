"""Builds a user's own head or loss. The caller has made sure that its code may run."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from sasvkit.base import user_code
from sasvkit.base.errors import SasvkitError


def build_own[Built: nn.Module](
    name: str, base: type[Built], arguments: tuple[Any, ...], settings: Mapping[str, Any]
) -> Built:
    """An instance of the class `name`, which must derive from `base`. Its `settings` become keyword arguments."""
    found = user_code.load(name)
    if not isinstance(found, type) or not issubclass(found, base):
        raise SasvkitError(f"{name} must be a subclass of {base.__module__}.{base.__name__}; see docs/extending.md.")
    with user_code.users_code(name):
        return found(*arguments, **settings)
