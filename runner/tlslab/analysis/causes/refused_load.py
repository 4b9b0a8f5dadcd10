"""A service that turned its load away, or a driver that failed: what was said, and the option that helps."""

from tlslab.analysis import service_load
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Cause, LoadResult

RANK = 0
_LOG_IN = (
    "Send its credentials with -H, as in -H 'Authorization: Bearer TOKEN', "
    "or log in from a client of your own with --drive COMMAND."
)
_BODY = "Give the body that it expects with -d DATA, and its type with -H 'Content-Type: application/json'."


def explain(run: Judgement) -> Cause | None:
    if not (run.load and service_load.is_turned_away(run)):
        return None
    text = _of_driver(run.load) if run.load.driver else _of_status(run.load)
    return Cause(text=text) if text else None


def _of_status(load: LoadResult) -> str | None:
    status = next(iter(load.failures or load.answers))
    if status in ("401", "403", "407"):
        return f"The service answered {status}: it wants a caller who has logged in. {_LOG_IN}"
    if status == "405":
        methods = [one for one in load.allowed if one not in ("HEAD", "OPTIONS")]
        takes = f", only {' and '.join(methods)}" if methods else ""
        better = methods[0] if methods else "GET" if load.method == "POST" else "POST"
        body = ", and a body with -d DATA" if better in ("POST", "PUT", "PATCH") else ""
        return f"The service answered 405: that path takes no {load.method}{takes}. Give -X {better}{body}."
    if status in ("400", "411", "415", "422"):
        return f"The service answered {status}: it does not accept the request as it was sent. {_BODY}"
    if status.startswith("3"):
        return (
            f"The service answered {status}, a redirect, which the load does not follow. If that leads to a "
            f"log-in: {_LOG_IN[0].lower()}{_LOG_IN[1:]} If not, give --load the URL that it leads to."
        )
    return None


def _of_driver(load: LoadResult) -> str:
    assert load.driver
    ports = ", ".join(map(str, load.driver.ports))
    where = f"The service listened on port {ports}" if ports else "The service listened on no port"
    return (
        f"{where}, reported no error, and called no other host, so the lab takes the fault to be in the "
        "command of --drive. That runs in the service's folder and environment, with its variables."
    )
