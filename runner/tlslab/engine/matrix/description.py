"""Describes a grid for its result file: its axes, what moves with them, and what its shards share."""

from collections.abc import Iterator

from tlslab.backends.backend import content_hash
from tlslab.base.text import digest
from tlslab.engine.matrix.inputs import input_files
from tlslab.engine.matrix.plan import Plan
from tlslab.reports import format
from tlslab.results.model import GridAxis, Matrix
from tlslab.spec.axes import PYTHON, Axis

_MOST_NAMED = 5


def described(plan: Plan, command: str, shard: str | None) -> Matrix:
    subject = plan.subject
    axes = [
        GridAxis(name=one.name, title=plan.titles[one.key], values=[*one.values], own=subject.own_value(one))
        for one in plan.axes
    ]
    notes = {axis.name: text for axis in plan.axes if (text := " ".join(_what_moves_with(plan, axis)))}
    experiment = _experiment(plan, command)
    return Matrix(
        axes=axes,
        command=command,
        experiment=experiment,
        shard=shard,
        own_packages=subject.own_packages,
        notes=notes,
    )


def _experiment(plan: Plan, command: str) -> str:
    """Hash the command, the requirements and the code. Other files, such as logs, may differ by machine."""
    cell = plan.subject.cell
    script = f"work/{cell.workload.script_name}"
    code = {
        name: one
        for name, one in input_files(cell.workload).items()
        if name.endswith(".py") or name == script
    }
    axes = [(axis.name, axis.values) for axis in plan.axes]
    return digest(axes, command, plan.subject.recipe.request, content_hash(code))[:16]


def _what_moves_with(plan: Plan, axis: Axis) -> Iterator[str]:
    if axis.key == PYTHON and (libraries := plan.openssl_by_python):
        moving = ", ".join(f"{openssl} with {python}" for python, openssl in libraries.items())
        yield f"OpenSSL moves with Python: {moving}. To part them, vary openssl too."
    if replaced := plan.replaced_pins(axis):
        pins = format.listed(sorted(set().union(*replaced.values()), key=str.lower), _MOST_NAMED)
        values = format.listed(list(replaced), _MOST_NAMED)
        yield (
            f"With {plan.titles[axis.key]} {values}, other releases replace your pins of {pins}, "
            "and may be what matters. To part them, vary those too."
        )
