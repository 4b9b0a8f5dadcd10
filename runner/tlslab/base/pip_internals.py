"""All that the lab uses of pip's private modules, which may change with any release of pip.

Each function imports what it needs, so that a warm run does not pay for pip's import.
"""

import logging
import optparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from tlslab.base.errors import LabError

if TYPE_CHECKING:
    from pip._internal.models.link import Link as Link
    from pip._internal.network.session import PipSession
    from pip._vendor.requests import Response as Response

# pip's log would show URLs past the lab's masking.
logging.getLogger("pip").addHandler(logging.NullHandler())


def pypi_hosts() -> tuple[str, str]:
    from pip._internal.models.index import PyPI

    return PyPI.netloc, PyPI.file_storage_domain


def bundled_cas() -> str:
    from pip._vendor import certifi

    return certifi.where()


def link_to(url: str) -> "Link":
    from pip._internal.models.link import Link

    return Link(url)


def is_archive(url: str) -> bool:
    from pip._internal.utils.filetypes import is_archive_file

    return is_archive_file(link_to(url).filename)


def links_in_html(response: "Response") -> list["Link"]:
    from pip._internal.index.collector import IndexContent, parse_links

    # Every byte string is Latin-1, and the names and addresses of packages are ASCII.
    page = IndexContent(response.content, "text/html", "latin-1", response.url, cache_link_parsing=False)
    return list(parse_links(page))


def install_options() -> optparse.Values:
    """Return what `pip install` takes from pip's files and variables."""
    from pip._internal.cli import cmdoptions
    from pip._internal.cli.parser import ConfigOptionParser
    from pip._internal.exceptions import PipError

    class RaisingParser(ConfigOptionParser):
        def check_default(self, option: optparse.Option, key: str, val: Any) -> Any:
            return option.check_value(key, val)

        def exit(self, status: int = 0, msg: str | None = None) -> NoReturn:
            raise optparse.OptionValueError(msg or "")

        def error(self, msg: str) -> NoReturn:
            self.exit(msg=msg)

    parser = RaisingParser(name="install", add_help_option=False)
    for group in (cmdoptions.general_group, cmdoptions.index_group, cmdoptions.package_selection_group):
        parser.add_option_group(cmdoptions.make_option_group(group, parser))
    try:
        return parser.parse_args([])[0]
    except (optparse.OptParseError, PipError) as error:
        raise LabError(f"pip cannot read its own settings: {error}") from None


def session_for(options: optparse.Values) -> "PipSession":
    from pip._internal.cli.index_command import SessionCommandMixin

    return SessionCommandMixin()._build_session(options)


def chunks_of(response: "Response") -> Iterator[bytes]:
    """Yield the body as it was sent, with no decompression."""
    from pip._internal.network.utils import response_chunks

    return response_chunks(response)


class TransferErrors:
    """The exceptions of pip's session, by what they say of the host."""

    def __init__(self) -> None:
        from pip._internal.exceptions import ConnectionTimeoutError, DiagnosticPipError
        from pip._vendor import requests, urllib3

        self.out_of_retries = requests.exceptions.RetryError
        self.no_response = (DiagnosticPipError, urllib3.exceptions.HTTPError, OSError, ValueError)
        self.broken_body = (requests.RequestException, urllib3.exceptions.HTTPError)
        self.timeout = (ConnectionTimeoutError, urllib3.exceptions.ReadTimeoutError)
        self.diagnosed = DiagnosticPipError
