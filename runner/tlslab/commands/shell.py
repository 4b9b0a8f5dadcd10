"""`tlslab shell`: a cell's Python, with nothing imported yet."""

from tlslab.backends.host import Missing
from tlslab.base.errors import LabError
from tlslab.engine.session import Session
from tlslab.execution.launch import RunOptions
from tlslab.spec.cell import Cell


def shell(session: Session, cell: Cell) -> int:
    """Open the console, and return its exit status."""
    builder, workload = session.builder, cell.workload
    builder.start_server(cell)
    try:
        built = builder.build(cell)
    except Missing as missing:
        raise LabError(str(missing)) from None
    with builder.launch(cell, RunOptions(is_console=True)) as launch, launch.site() as site:
        files = ", ".join(filter(None, [*(step.name for step in workload.setup), workload.script_name]))
        session.progress.say(
            f"{cell.id}: the server is at os.environ['TLSLAB_URL'], and this folder has {files}"
        )
        # Environments have no terminfo, so Python's plain console is the one that works.
        variables = launch.variables(site) | {"PYTHON_BASIC_REPL": "1"}
        session.progress.close()
        return built.backend.console(launch.sandbox, [launch.python], variables)
