"""A service that turned its load away, or a driver that failed before the service had done any work."""

from tlslab.analysis import service_load
from tlslab.analysis.obstacle import Obstacle
from tlslab.analysis.typed_finding import Evidence
from tlslab.results.model import Driver, LoadResult
from tlslab.spec.cell import Load
from tlslab.spec.load_request import has_credentials

_LOG_IN = "give -H 'Authorization: Bearer <token>', or log in from a client of your own with --drive COMMAND"


class RefusedLoad(Obstacle):
    KIND = "refused-load"
    RANK = 7
    WHAT = "The load itself"

    @classmethod
    def find(cls, evidence: Evidence) -> list["RefusedLoad"]:
        load = evidence.result.load
        if not (load and service_load.is_turned_away(evidence.result)):
            return []
        text, advice = _of_driver(load.driver) if load.driver else _of_status(load, evidence.cell.load)
        return [cls(text=text, advice=advice)]


def _of_status(load: LoadResult, sent: Load) -> tuple[str, str]:
    status = next(iter(load.failures or load.answers))
    answered = f"The service answered {status}"
    if service_load.is_taken_once(load):
        return (
            f"{answered} to all but one. The load's requests are equal, so those were likely repeats to it.",
            "send requests that differ, from a client of your own with --drive COMMAND",
        )
    if status in ("401", "403", "407"):
        if has_credentials(sent):
            return (
                f"{answered}: it does not accept the credentials that the load sent. A token from elsewhere "
                "needs the same signing key, in --env, and its user in the run's database, from --setup.",
                "correct the credentials, or log in from a client of your own with --drive COMMAND",
            )
        return f"{answered}: it wants a caller who has logged in, and the load sent no credentials.", _LOG_IN
    if status == "405":
        methods = [one for one in load.allowed if one not in ("HEAD", "OPTIONS", load.method)]
        takes = f", only {' and '.join(methods)}" if methods else ""
        better = methods[0] if methods else "GET" if load.method == "POST" else "POST"
        body = ", and a body with -d DATA" if better in ("POST", "PUT", "PATCH") else ""
        return f"{answered}: that path takes no {load.method}{takes}.", f"give -X {better}{body}"
    if status in ("400", "411", "415", "422"):
        return (
            f"{answered}: it does not accept the request as it was sent.",
            "give its body with -d DATA, and the type with -H 'Content-Type: application/json'",
        )
    if status.startswith("3"):
        return (
            f"{answered}, a redirect, which the load does not follow.",
            f"give --load the URL that it leads to. If that is a log-in, {_LOG_IN}",
        )
    return (
        f"{answered}, and called no other host.",
        "check that the URL of --load is one that the service answers",
    )


def _of_driver(driver: Driver) -> tuple[str, str]:
    ports = f"port {', '.join(map(str, driver.ports))}" if driver.ports else "no port"
    return (
        f"The service listened on {ports}, reported no error, and called no other host, so the lab takes "
        "the fault to be the driver's. That runs in the service's folder, with its Python and variables.",
        "correct the command of --drive, and run this again",
    )
