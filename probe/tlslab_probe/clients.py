"""Watches the request methods of HTTP clients, to count attempts and to see the errors that get caught."""

import os
import sys
from _functools import partial  # type: ignore[import-not-found]  # in C, so it adds no frame

from tlslab_probe import attempts, failures, frames, lab_server
from tlslab_probe.classes import HTTP_CLIENTS
from tlslab_probe.events import emit, qualified
from tlslab_probe.hooks import URLLIB3, after_import, wrap, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

ANSWERS = ("urllib2.HTTPError", "urllib.error.HTTPError")  # urllib's way to return a status
WATCHERS = ("watched_request", "watched_async_request")
BARE, TORNADO = ("http.client", "getresponse"), ("tornado", "fetch")

on_begin = []  # type: list[Any]  # each is called with the layer, for a request to any server
on_end = []  # type: list[Any]


def _tell(callbacks, layer):
    # type: (list[Any], tuple[str, str]) -> None
    for callback in callbacks:
        callback(layer)


def _url_of(given):
    # type: (Any) -> str
    if isinstance(given, str):
        return given
    url = given.get_full_url() if hasattr(given, "get_full_url") else getattr(given, "url", given)
    return str(url) if type(url).__name__ in ("str", "unicode", "URL") else ""


def _is_for_the_lab(args, kwargs):
    # type: (Any, Any) -> bool
    """Check whether a request method's arguments, or its pool, name the lab's server."""
    if hasattr(args[0], "port"):
        return lab_server.is_at(args[0].host, args[0].port)
    for given in args[1:3] + (kwargs.get("url") or kwargs.get("request") or kwargs.get("fullurl"),):
        url = _url_of(given)
        if "://" in url:
            return lab_server.serves(url)
    return lab_server.serves(str(getattr(args[0], "_base_url", "")))


def _count(layer, args, kwargs):
    # type: (tuple[str, str], Any, Any) -> None
    try:
        if _is_for_the_lab(args, kwargs):
            attempts.begin(*layer)
    except Exception:
        pass  # arguments that the library itself is about to refuse


def _starting_request(layer, args, kwargs):
    # type: (tuple[str, str], Any, Any) -> None
    while failures.before_first_request:
        failures.before_first_request.pop(0)()
    _tell(on_begin, layer)
    _count(layer, args, kwargs)
    if failures.swallowed:
        failures.swallowed.request_began(sys._getframe(1))


def _request_succeeded(layer):
    # type: (tuple[str, str]) -> None
    _tell(on_end, layer)
    if failures.swallowed:
        failures.swallowed.request_succeeded(sys._getframe(1))


def _request_failed(layer, low_level=False):
    # type: (tuple[str, str], bool) -> None
    """Report the current exception, unless code further out is in charge of it.

    That is an outer request method, which may retry or translate it. For a low-level client it is
    also any library that called it: such a library handles failures in its normal work.
    """
    kind, value, traceback = sys.exc_info()
    _tell(on_end, layer)
    attempts.failed()
    callers = frames.positions(sys._getframe(2))
    if kind is SystemExit and "TLSLAB_CLOCK" in os.environ:
        emit("exit-in-call", stack=frames.describe(callers + frames.of_traceback(traceback)))
    if qualified(kind) in ANSWERS or any(at[0].co_name in WATCHERS for at in callers):
        return
    owners = [frames.place(at[0].co_filename) or ("", "") for at in callers]
    outside = [owner for owner, name in owners if owner in ("script", "package") and "urllib3/" not in name]
    if not (low_level and outside[-1:] == ["package"]):
        failures.report("request", kind, value, traceback, frames.callers(sys._getframe(2)))


def _watcher(layer, low_level=False):
    # type: (tuple[str, str], bool) -> Any
    def watched_request(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        _starting_request(layer, args, kwargs)
        try:
            response = original(*args, **kwargs)
        except BaseException:
            _request_failed(layer, low_level)
            raise
        _request_succeeded(layer)
        return response

    return watched_request


def _wrap_async(module_name, holder, name, choose):
    # type: (str, str, str, Any) -> None
    """Wrap a coroutine method with what `choose` takes from the module `async_clients`."""

    def callback(module):
        # type: (Any) -> None
        from tlslab_probe import async_clients

        wrap(getattr(module, holder, None), name, choose(async_clients))

    after_import(module_name, callback)


def _async_watcher(layer):
    # type: (tuple[str, str]) -> Any
    succeeded, failed = partial(_request_succeeded, layer), partial(_request_failed, layer)
    return lambda wrappers: wrappers.watcher(layer, _starting_request, succeeded, failed)


def _may_be_retried(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Note the failure of a step of a request, which an outer layer may hide."""
    try:
        return original(*args, **kwargs)
    except TypeError:  # urllib3 tries Python 2's arguments first
        raise
    except BaseException:
        attempts.failed()
        raise


def _counter(layer):
    # type: (tuple[str, str]) -> Any
    def counted(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        _count(layer, args, kwargs)
        return original(*args, **kwargs)

    return counted


def _bare_response(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    _tell(on_begin, BARE)
    try:
        return _may_be_retried(original, args, kwargs)
    finally:
        _tell(on_end, BARE)


def _tornado_fetch(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    _tell(on_begin, TORNADO)
    _count(TORNADO, args, kwargs)
    return original(*args, **kwargs)


def _tornado_response(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Note a failure when Tornado makes up a response, with status 599."""
    original(*args, **kwargs)
    _tell(on_end, TORNADO)
    if args[0].code == 599:
        attempts.failed()


def install():
    # type: () -> None
    for method in ("request", "send"):
        wrap_method("requests.sessions", "Session", method, _watcher(("urllib3", method)))
    pool = _watcher(("urllib3", "urlopen"), low_level=True)
    for name in URLLIB3:
        wrap_method(name + ".connectionpool", "HTTPConnectionPool", "urlopen", pool)
        wrap_method(name + ".connectionpool", "HTTPConnectionPool", "_make_request", _may_be_retried)

    opener = _watcher(("http.client", "open"), low_level=True)
    for name in ("urllib2", "urllib.request"):
        wrap_method(name, "OpenerDirector", "open", opener)
    connection = _counter(("http.client", "putrequest"))
    for name in HTTP_CLIENTS:
        wrap_method(name, "HTTPConnection", "putrequest", connection)
        wrap_method(name, "HTTPConnection", "endheaders", _may_be_retried)
        wrap_method(name, "HTTPConnection", "getresponse", _bare_response)

    for name in ("httpx", "httpx2"):
        wrap_method(name, "Client", "send", _watcher((name, "client")))
        _wrap_async(name, "AsyncClient", "send", _async_watcher((name, "client")))
        _wrap_async(name, "Response", "aclose", lambda wrappers: wrappers.closing)
        transport = _counter((name, "transport"))
        wrap_method(name, "HTTPTransport", "handle_request", transport)
        wrap_method(name, "AsyncHTTPTransport", "handle_async_request", transport)
    _wrap_async("aiohttp.client", "ClientSession", "_request", _async_watcher(("aiohttp", "request")))
    _wrap_async("aiohttp.client_reqrep", "ClientResponse", "read", lambda wrappers: wrappers.may_be_retried)
    wrap_method("tornado.httpclient", "AsyncHTTPClient", "fetch", _tornado_fetch)
    wrap_method("tornado.httpclient", "HTTPResponse", "__init__", _tornado_response)
    wrap_method("curl_cffi.requests", "Session", "request", _watcher(("curl", "request")))
    _wrap_async("curl_cffi.requests", "AsyncSession", "request", _async_watcher(("curl", "request")))
