"""A client that asked for HTTP/2 and did not get it, or that was offered it and never asked."""

from tlslab.analysis import sites
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.execution.events import Event
from tlslab.results.model import CellResult, Frame, own_frame

HTTP2 = "HTTP/2"


class AsksHttp2(Event):
    KIND = "asks-http2"
    how: str
    stack: list[Frame]


class NoHttp2(TypedFinding):
    KIND = "no-http2"
    RANK = 85

    remark: bool = True

    def adds_to_failure(self, failed: CellResult) -> bool:
        return False

    @classmethod
    def find(cls, evidence: Evidence) -> list["NoHttp2"]:
        ledger, wish = evidence.seen.ledger, evidence.seen.first(AsksHttp2)
        is_offered = evidence.cell.server.proto == "http2"
        if not ledger.protocols or HTTP2 in ledger.protocols or not (wish or is_offered):
            return []
        got = " and ".join(ledger.protocols)
        if not ledger.handshakes:
            why = "No request used TLS, and only its handshake can agree on HTTP/2."
        elif not is_offered:
            why = "The lab's server offers it only under --proto http2."
        elif wish:
            why = "The server offered it, but the client did not ask for it in any handshake."
            why += " httpx ignores `http2=True` beside a `transport=`." * (wish.how == "http2=True")
        else:
            why = "requests, urllib and aiohttp have no HTTP/2, and httpx needs `http2=True`."
        if not wish:
            return [cls(text=f"The client never asked for HTTP/2, so every request used {got}. {why}")]
        who = sites.quoted(wish.stack) if own_frame(wish.stack) else "The client"
        return [cls(text=f"{who} asked for HTTP/2, by {wish.how}, and got {got}. {why}", stack=wish.stack)]
