"""Refuses an option that takes one value and is given twice. The parser would silently keep only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from sasvkit.base.errors import SasvkitError


class SingleOptionsCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            is_plain_flag = getattr(parameter, "is_flag", False) and not parameter.secondary_opts
            if count > 1 and not parameter.multiple and not is_plain_flag:
                name = parameter.opts[0]
                raise SasvkitError(f"{name} is given {count} times, but {self.name} takes one; give it once.")
        return super().parse_args(ctx, args)
