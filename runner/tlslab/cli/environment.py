"""The options of the commands that take a user's own script and environment."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from tlslab.base.limits import MAX_SAMPLES
from tlslab.cli.options import number, writable

AnyPython = Annotated[str, Option(metavar="V", help="Any CPython from 2.6 on, such as 2.7 or 3.12.4.")]
Requirements = Annotated[
    list[Path] | None,
    Option("-r", "--requirement", metavar="FILE", help="A pip freeze, or any requirements file."),
]
OpenSSL = Annotated[str | None, Option(metavar="V", help="Default: the OpenSSL of that Python's time.")]
AsOf = Annotated[
    datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="Resolve as the index stood that day.")
]
RequireSni = Annotated[
    bool, Option("--require-sni", help="Show a client without SNI another host's certificate.")
]
Repeat = Annotated[
    int, Option(parser=number(int, 1, MAX_SAMPLES), metavar="N", help="Run it N times, to catch a race.")
]
With = Annotated[
    list[Path] | None, Option("--with", metavar="PATH", help="A module, package or data of the script's.")
]
Skip = Annotated[list[str] | None, Option(metavar="NAME", help="Leave this package out.")]
SkipUnavailable = Annotated[
    bool, Option("--skip-unavailable", help="Leave out every line that cannot be rebuilt.")
]
Refresh = Annotated[bool, Option("--refresh", help="Resolve again, instead of using the remembered lock.")]
Expect = Annotated[str | None, Option(metavar="VERDICT", help="Exit with 1 on any other verdict.")]
FailOn = Annotated[
    str | None, Option(metavar="KIND,...|any", help="Exit with 1 on such a finding, or if the run fails.")
]
Try = Annotated[
    list[str] | None, Option("--try", metavar="PIN|FILE", help="An idea of your own: a pin, or a diff.")
]
WriteFix = Annotated[
    Path | None, Option(metavar="FILE", callback=writable, help="Write the best proven fix as a diff.")
]
