"""Makes a Judgement with requests, answers, output and files, for tests that compare runs."""

from judgements import judgement
from tlslab.execution.behaviour import Behaviour
from tlslab.execution.service import Answer
from tlslab.execution.transcript import SentRequest, Transcript


def request(method="GET", url="lab:40000/get", headers=None, body="", status=200):
    return SentRequest(method, url, list((headers or {}).items()), body, status)


def answer(body="", status=200, caller=""):
    return Answer(status=status, body=body, caller=caller)


def run(
    requests=(), output="", answers=(), files=None, logs=(), had_cookie=None, peak=1, port=40000, **fields
):
    transcript = Transcript(
        [one.headers for one in requests],
        [(one.method, one.url, index, one.body, one.status) for index, one in enumerate(requests)],
        list(range(len(requests))),
        had_cookie or {},
        [port],
    )
    answered = sum(one.status is not None for one in requests)
    server = {"requests": len(requests), "answered": answered, "peak_in_flight": peak}
    plain = {"verdict": "ok", "exit_status": 0, "server": server | {"seconds": fields.get("seconds")}}
    return judgement(**plain | fields).but(behaviour=Behaviour(transcript, answers, output, logs, files))
