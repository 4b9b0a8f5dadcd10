"""`tlslab shell`: a cell's Python, with nothing imported yet."""

from tlslab.backends.host import Missing
from tlslab.base.errors import LabError
from tlslab.base.progress import say
from tlslab.engine.session import Lab
from tlslab.spec.cell import Cell


def console(lab: Lab, cell: Cell) -> int:
    lab.start_server(cell)
    try:
        place = lab.place(cell)
    except Missing as missing:
        raise LabError(str(missing)) from None
    with lab.rig(cell, place) as rig, rig.server.site(cell.require_sni) as site:
        files = ", ".join([*(step.name for step in cell.setup), *([cell.script.name] if cell.script else [])])
        say(f"{cell.id}: the server is at os.environ['TLSLAB_URL'], and this folder has {files}")
        # Environments have no terminfo, so Python's plain console is the one that works.
        variables = rig.variables(site) | {"PYTHON_BASIC_REPL": "1"}
        return place.backend.console(rig.sandbox, [rig.python], variables)
