"""The commands that run no cell: report, serve, lock, build, compose and clean."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from tlslab.base.errors import Exit, LabError, UsageError
from tlslab.cli import options as shared

_port = shared.number(int, 0, 65535)


def report(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Result files, as --json writes them.")],
    format: Annotated[
        Literal["html", "markdown"] | None,
        Option(help="Default: html for an OUT named .html, else markdown."),
    ] = None,
    out: Annotated[
        Path | None,
        Option("-o", "--output", metavar="OUT", callback=shared.writable, help="Default: stdout."),
    ] = None,
) -> None:
    """Join result files into one page, or into Markdown for an issue."""
    from tlslab.base.files import write_whole
    from tlslab.reports import html, markdown, merge
    from tlslab.results import file

    joined = merge.shared([file.read(path) for path in files], str(Path.home()))
    is_page = format == "html" if format else bool(out and out.suffix in (".html", ".htm"))
    text = html.html(joined) if is_page else markdown.markdown(joined)
    if out and str(out) != "-":
        write_whole(out, text)
        print(f"wrote {out}")
    else:
        print(text, end="")


def serve(
    port: Annotated[int, Option(parser=_port, metavar="N", help="For HTTPS. 0 takes any free port.")] = 8443,
    http_port: Annotated[int, Option(parser=_port, metavar="N")] = 8080,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE", callback=shared.writable, help="Default: in the cache.")
    ] = None,
    require_sni: Annotated[
        bool, Option("--require-sni", help="No SNI gets another host's certificate.")
    ] = False,
    server: shared.Server = None,
    inject: shared.Inject = None,
    proto: Annotated[Literal["https", "http2"], Option(help="http2 also offers HTTP/2.")] = "https",
) -> None:
    """Run the lab's server alone on loopback, and print the variables that point at it."""
    import asyncio
    import errno

    from tlslab.base.cache import Cache
    from tlslab.spec.injections import read_injection
    from tlslab.spec.servers import checked_name
    from tlslab_server import ignore_openssl_configuration

    profile = None if server is None else checked_name(server)
    injection = None if inject is None else read_injection(inject)
    if injection and injection.kind.needs_resolver:
        raise UsageError(
            f"{injection.name} needs the lab's own resolver, which `serve` has not. "
            f"Use `tlslab repro --inject {injection.name} -- COMMAND`, locally or in Docker."
        )
    if injection and injection.name == "idle-drop" and sys.platform != "linux":
        raise UsageError("idle-drop needs Linux. Use `tlslab repro --inject idle-drop --backend docker`.")
    ignore_openssl_configuration()
    from tlslab_server import standalone

    with Cache() as cache:
        try:
            path = (ca_file or cache.scratch() / "ca.pem").resolve()
            how = require_sni, profile, injection.settings if injection else None, proto
            asyncio.run(standalone.serve("127.0.0.1", [], port, http_port, path, *how))
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
            raise LabError(f"{error.strerror}. Choose others with --port and --http-port.") from None


def lock(
    stages: shared.Stages = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing; exit with 1 if a lock is missing.")
    ] = False,
    keep: Annotated[bool, Option("--keep", help="Keep each lock that still answers its stage.toml.")] = False,
) -> None:
    """Resolve stages again and rewrite their locks. With no STAGE, all of the lab's."""
    from tlslab.cli import printing
    from tlslab.commands import lock as locks
    from tlslab.spec import stage_lookup

    chosen = stage_lookup.select(stages or ["all"])
    if check:
        missing = [f"missing or outdated: {path}" for path in locks.outdated(chosen)]
        print("\n".join(missing) or "every environment has its lock")
        raise typer.Exit(Exit.UNEXPECTED if missing else Exit.DONE)
    with printing.open_session("local", refresh=True) as session:
        for name in (stage.name for stage in chosen if not stage.is_built_in):
            session.progress.say(f"note: choosing the packages of {name} may run their code on this host")
        for path in locks.write_locks(session, chosen, keep, images_too=not stages):
            print(f"wrote {path}")


def build(
    stages: shared.Stages = None,
    python: shared.Pythons = None,
    backend: shared.Backend = "auto",
    compose: Annotated[
        bool, Option("--compose", help="Build the images that docker-compose.yml names.")
    ] = False,
) -> None:
    """Fill the cache, so that these stages then run with no network. With no STAGE, the matrix."""
    from tlslab.cli import printing
    from tlslab.commands.build import build
    from tlslab.sharing import untrusted
    from tlslab.spec import stage_lookup
    from tlslab.spec.expand import Choices, cells_of

    chosen = stage_lookup.select(stages or (["all"] if compose else []))
    cells = cells_of(chosen, Choices(python))
    with printing.open_session("docker" if compose else backend) as session:
        untrusted.admit(session, chosen, cells)
        if compose:
            from tlslab.commands.compose import build_images, services

            print("\n".join(build_images(session, services(chosen, python or "all"))))
        else:
            print(build(session, cells))


def compose(stages: shared.Stages = None) -> None:
    """Print a docker-compose.yml for these stages. With no STAGE, for all of the lab's."""
    from tlslab.commands.compose import compose_file
    from tlslab.spec import stage_lookup

    print(compose_file(stage_lookup.select(stages or ["all"])), end="")


def clean(
    every_image: Annotated[
        bool, Option("--all", help="Also remove tlslab images that another cache built.")
    ] = False,
) -> None:
    """Remove the lab's cache and the images that it built, and nothing else."""
    from tlslab.cli import printing
    from tlslab.commands.clean import clean

    with printing.open_session() as session:
        print(clean(session, every_image))
