"""Groups of options: those that commands share, and those that --help lists together."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand

_HEADINGS = {
    "The grid": "--vary",
    "The environment": "--python --requirement --image --compose --interpreter --pid --good --bad "
    "--variant --openssl --as-of --package --extra --group --no-default-groups "
    "--skip --skip-unavailable --refresh",
    "What runs": "--with --env --env-file --service --setup --load -X -H -d --drive "
    "--count --soak --repeat --samples --shard --timeout",
    "The server and the network": "--server --inject --delay --proto --require-sni --network --routes",
    "The search": "--budget --try --all --allow-side-effects",
    "A closer look": "--profile --profile-stats-count --trace --socket-class --log-level --flame",
    "Results": "--verbose --write-fix --unsafe-fixes --json --save --shrink --expect --fail-on",
    "Where it runs": "--backend --untrusted",
}
_MOST_IN_ONE_LIST = 8


class GroupedHelp(TyperCommand):
    """A command whose --help lists its options by task, if it has many."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        if len(parameters) <= _MOST_IN_ONE_LIST:
            return super().format_options(ctx, formatter)
        for heading, section in _sections(parameters).items():
            if records := [record for each in section if (record := each.get_help_record(ctx))]:
                with formatter.section(heading):
                    formatter.write_dl(records)
        return None


def _sections(parameters: list[Any]) -> dict[str, list[Any]]:
    sections = {"Arguments": [each for each in parameters if each.param_type_name == "argument"]}
    for heading, flags in _HEADINGS.items():
        sections[heading] = [each for flag in flags.split() for each in parameters if flag in each.opts]
    listed = [each for section in sections.values() for each in section]
    return sections | {"Other options": [each for each in parameters if each not in listed]}


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command as typer needs it: each dataclass parameter is replaced by its fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation
        for name, each in parameters.items()
        if dataclasses.is_dataclass(each.annotation)
    }
    flat = [each for name, each in parameters.items() if name not in groups]
    flat += [each for group in groups.values() for each in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{each: values.pop(each) for each in inspect.signature(group).parameters})
        command(**values)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    call.__dict__.update(__signature__=signature)
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call
