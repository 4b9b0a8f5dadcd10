"""Format 1 of the result file. Readers tolerate new keys and new verdicts."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, SerializeAsAny
from pydantic.dataclasses import dataclass


class Verdict(StrEnum):
    CONCURRENT = "concurrent"
    PARTIAL = "partial"
    SERIAL = "serial"
    OK = "ok"
    ERROR = "error"
    CRASH = "crash"
    HANG = "hang"
    INCONCLUSIVE = "inconclusive"
    UNBUILT = "unbuilt"
    SKIPPED = "skipped"


HEALTHY = (Verdict.CONCURRENT, Verdict.OK)
SLOW = (Verdict.SERIAL, Verdict.PARTIAL)
BROKEN = (Verdict.ERROR, Verdict.CRASH, Verdict.HANG)
NOT_RUN = (Verdict.UNBUILT, Verdict.SKIPPED)


class Record(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False, defer_build=True)


class Frame(Record):
    file: str
    line: int
    function: str = ""
    code: str = ""
    owner: str = Field("", description="script, package or stdlib")

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def own_frame(stack: Sequence[Frame]) -> Frame | None:
    """Return the innermost frame that is in the user's own files."""
    return next((frame for frame in reversed(stack) if frame.owner == "script"), None)


# A file may have millions of these, and as a Record each would take six times the memory.
@dataclass(slots=True, config=ConfigDict(allow_inf_nan=False, defer_build=True))
class Span:
    """One request at the server, in seconds after the first arrived."""

    start: float
    end: float
    answered: bool = True
    delayed: bool = True
    port: int | None = Field(default=None, description="the client's")
    server_port: int | None = None


class ServerName(Record):
    name: str | None = Field(description="null: the client sent no SNI")
    count: int


class InjectedWait(Record):
    """One time that an injection left the client waiting."""

    port: int | None = Field(None, description="the client's")
    seconds: float = Field(description="on the client's clock")
    gave_up: bool = Field(description="false if it was still waiting when the run ended")


class Injected(Record):
    """What --inject did. A kind may add figures of its own."""

    struck: int = Field(0, description="the requests, connections or look-ups that it spoiled")
    moved: float = Field(0, description="the seconds by which the client's clock was moved")
    silent: float = Field(0, description="seconds on that clock, from the client's last act to the end")
    timer: float | None = Field(None, description="the seconds to the client's next timer, at the end")
    retry_after: float | None = Field(None, description="rate-limit: that of the last refusal")
    asked_again: int = Field(0, description="reset: the URLs that were asked for again")
    kept_alive: int = Field(0, description="idle-drop: the connections that keepalive saved")
    error: str | None = Field(None, description="the failure that it caused, which is no fault")
    error_stack: list[Frame] = []
    is_fatal: bool = Field(False, description="that failure ended the script, a thread or a service's call")
    rounds: int = Field(1, description="runs, of which each spared the requests that had been tested")
    waits: list[InjectedWait] = Field([], description="the first 200, and some that were still going on")
    next_round: dict[str, Any] | None = Field(None, description="the settings of a run that would test more")


class Ledger(Record):
    """What the server saw."""

    requests: int = 0
    connections: int = 0
    peak_in_flight: int = Field(0, description="the higher of the timed run's and the gate run's")
    timed_peak: int | None = None
    gate_peak: int | None = None
    delayed: int = 0
    alone: int = Field(0, description="delayed requests that had the server to themselves throughout")
    middle_alone: list[int] = Field([], description="which delayed requests, from 0, are the middle ones")
    peak_began: int = Field(0, description="which delayed request began the burst that reached the peak")
    stayed_alone: bool = Field(False, description="a gate run held the middle ones, and no other came")
    answered: int = 0
    handshakes: int = 0
    resumed: int = 0
    longest_request: float = 0
    began: float | None = Field(None, description="when the first request arrived, in Unix time")
    seconds: float | None = Field(None, description="from the first request to the last answer")
    routes: dict[str, int] = Field({}, description="answers by method and route, without `errors`")
    errors: dict[str, int] = Field({}, description="error statuses that were not asked for, with their paths")
    refused: dict[str, int] = Field({}, description="requests that the server could not take, by reason")
    from_python: int = Field(0, description="requests whose User-Agent is that of a Python client")
    idle: float = Field(0, description="seconds from the last activity to the end of the run")
    sni: list[ServerName] = []
    tls_versions: dict[str, int] = {}
    protocols: dict[str, int] = Field({}, description="requests by protocol; over HTTP/2 each is a stream")
    http2_errors: dict[str, int] = Field({}, description="connections that broke HTTP/2, by h2's error")
    handshake_ends: dict[str, int] = Field({}, description="handshakes by how they ended")
    hosts: dict[str, int] = Field({}, description="requests to other hosts than that of TLSLAB_URL")
    uncalled: list[str] = Field([], description="names that were looked up, and got no HTTP request")
    proxied: int = Field(0, description="connections on which the client used the lab as a proxy")
    tls_to_proxy: dict[str, int] = Field({}, description="attempts at TLS with a plain proxy, by HOST:PORT")
    unrouted: int = Field(0, description="requests to other hosts that fitted no entry of --routes")
    from_driver: int = Field(
        0, description="requests of --drive itself, which only `hosts` and `routes` count"
    )
    earlier_hosts: list[str] = Field([], description="hosts that a service called before its load")
    injected: Injected | None = None
    spans: list[Span] = Field([], description="the first 2000 requests")


class Classes(Record):
    socket: str | None = None
    ssl_context: str | None = None
    pyopenssl_connection: str | None = None
    poll: str | None = None


class Settings(Record):
    count: int | None = Field(None, description="the declared number of requests or loads")
    overlap: bool = Field(False, description="whether that many should be in flight at once")
    delay: float | None = None
    proto: str = "https"
    timeout: float | None = None
    server: str | None = Field(None, description="the server's profile; null for the default")
    inject: str | None = Field(None, description="the fault of the network, as --inject takes it")
    soak: bool = Field(False, description="whether the load was repeated")
    network: str | None = Field(None, description="lab or host")
    env: list[str] = Field([], description="the names of the user's variables")
    services: list[str] = Field([], description="its databases, each as KIND=VERSION")


class Driver(Record):
    """How the command of --drive ended."""

    status: int | None = Field(None, description="negative for a signal; null if it did not start or end")
    output: str = Field("", description="the end of it")
    ports: list[int] = Field([], description="at which the service listened")
    requests: int = Field(0, description="those that were seen waiting for the service")
    most_at_once: int = Field(0, description="of those")


class LoadResult(Record):
    """What a service did with the lab's requests, or with a driver's."""

    url: str = Field(description="empty for a driver")
    method: str = "GET"
    driver: Driver | None = None
    listened: bool = False
    other_ports: list[int] = Field([], description="where it listened instead")
    answers: dict[str, int] = Field({}, description="by status, or by why none came")
    seconds: float | None = Field(
        None, description="from the first request to the last answer, or the driver's time"
    )
    median_latency: float | None = Field(None, description="seconds that a caller waited")
    worst_latency: float | None = None
    rounds: int = Field(1, description="how often the load was sent, under --soak")
    allowed: list[str] = Field([], description="the methods that an answer of 405 named")

    @property
    def failures(self) -> dict[str, int]:
        return {name: count for name, count in self.answers.items() if not name.isdigit() or int(name) >= 400}

    @property
    def is_served(self) -> bool:
        return self.driver.status == 0 if self.driver else bool(self.answers) and not self.failures


class Timing(Record):
    seconds: float
    cpu_seconds: float


class Sample(Record):
    verdict: str
    seconds: float | None = None
    cpu_seconds: float | None = None
    fastest_cpu_seconds: float | None = None
    error: str | None = None
    parts: dict[str, Timing] = {}
    notes: dict[str, float | str] = {}


class Ratio(Record):
    """A geometric mean of the faster half of paired samples, with its 95% interval."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def is_clear(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 1 <= self.high


class Comparison(Record):
    baseline: str = Field(description="the id of the cell that this one is divided by")
    measure: str = Field("cpu", description="cpu, wall or fastest: what the stage is about")
    cpu: Ratio | None = None
    wall: Ratio | None = None

    @property
    def ratio(self) -> Ratio | None:
        return self.wall if self.measure == "wall" else self.cpu


class Published(Record):
    figure: str
    source: str


class BlockedAt(Frame):
    seconds: float = 0
    share: float = Field(0, description="of the time since greenlets first ran")
    waiting: bool = Field(True, description="asleep in the kernel, rather than computing")
    stack: list[Frame] = []


class Rebinding(Record):
    name: str
    old: str | None
    new: str | None
    stack: list[Frame] = []


class Unpatched(Record):
    name: str
    value: str | None
    option: str | None = Field(None, description="the argument that switched its patch off")
    stack: list[Frame] = []


class Stale(Record):
    holder: str = Field(description="the name that still holds the original")
    name: str
    stack: list[Frame] = Field([], description="the script's import that brought the holder in")


class Cost(Record):
    kind: str = Field(description="ca-loads or discarded-connections")
    count: int
    cpu_share: float | None = None
    stack: list[Frame] = []


class Finding(Record):
    """One observed thing. A kind may add figures of its own."""

    QUOTES_ONLY_CODE: ClassVar[bool] = False
    """It holds nothing that a service printed or sent, so redaction leaves its plain words and numbers."""

    kind: str
    text: str
    stack: list[Frame] = []
    seconds: float | None = None
    share: float | None = None
    count: int | None = None
    remark: bool = Field(False, description="worth knowing, but no fault")


class LibraryChange(Record):
    """The difference between two releases of a package that makes the fault come or go."""

    package: str
    faulty: str = Field(description="the release with the fault")
    fixed: str = Field(description="the release without it")
    text: str = Field(description="what differs, and how far that was confirmed")
    diff: str = Field("", description="from the older release to the newer")
    confirmed: bool = Field(False, description="a run with only this difference made the fault come or go")


class Cause(Record):
    """The mechanism of a fault, as far as it was observed."""

    text: str
    stack: list[Frame] = []
    library_change: LibraryChange | None = None
    route: str | None = Field(None, description="the route to fill in, after a failure at a stand-in answer")


class State(StrEnum):
    """What a greenlet, task or thread was doing."""

    RUNNING = "running"
    TURN = "turn"
    NETWORK = "network"
    BLOCKING = "blocking"
    SLEEPING = "sleeping"
    OTHERS = "others"
    UNKNOWN = "unknown"


@dataclass(slots=True, config=ConfigDict(allow_inf_nan=False, defer_build=True))
class LaneSpan:
    """A time in one state, in seconds after the work began."""

    start: float
    end: float
    state: str = Field(description="running, turn, network, blocking, sleeping, others or unknown")
    place: int | None = Field(default=None, description="an index into `places`")


class Lane(Record):
    name: str
    spans: list[LaneSpan] = []


class Place(Record):
    line: Frame | None = Field(None, description="the user's innermost line")
    call: Frame | None = Field(None, description="the library's line that waited")


class Link(Record):
    """One step on the way from the user's call down to a wait."""

    kind: str = Field(description="call, libraries, socket or wait")
    name: str
    origin: str = Field("", description="patched or unpatched, if the timeline of patches shows that")
    option: str | None = Field(None, description="the argument that switched its patch off")
    stack: list[Frame] = Field([], description="who patched it or left it alone; of a call, its line")
    state: str | None = Field(None, description="of a wait: blocking or network")
    scheduler: str | None = Field(None, description="of a wait: what it handed the thread to")


class Activity(Record):
    """What each greenlet, task or thread of a watched run did."""

    seconds: float = Field(0, description="of the work, without the start-up before it")
    lanes: list[Lane] = []
    places: list[Place] = []
    lanes_left_out: int = Field(0, description="at least so many")
    spans_merged: int = 0
    chain: list[Link] = Field([], description="down to the wait that blocked, or else to that for an answer")


class Rate(Record):
    """How often the unchanged cell showed its fault."""

    runs: int
    failures: int
    delay: float | None = None


class Search(Record):
    """How the search for a fix ended."""

    ended: str = Field(description="fix, exhausted, budget, interrupted, off or side-effects")
    tried: int = 0
    budget: float | None = None
    next: list[str] = Field([], description="the changes that would have been tried next")
    reason: str = Field("", description="why nothing more was worth a try, such as the user's own exception")
    problems: list[str] = Field([], description="why some kinds of change could not be tried")
    reached: list[str] = Field([], description="what the unsealed run reached, if the search ended for that")


class Sealing(Record):
    """How often a command ran the user's code, in all of its cells."""

    unsealed_runs: int = Field(0, description="runs that could act on real files and services")
    sealed_runs: int = 0
    obstacle: str | None = Field(None, description="why this system cannot seal a run")
    side_effects_allowed: bool = False


class Culprit(Record):
    name: str
    good: str | None = Field(description="null: the package is absent")
    bad: str | None


class Fix(Record):
    name: str
    verdict: str
    worked: bool = Field(False, description="proven")
    helped: bool = Field(False, description="proven to remove one of several faults")
    outcome: str = Field(
        "",
        description="proven, helped, not proven, changes behaviour, same fault, another fault, no fix or "
        "not tried",
    )
    safety: str | None = Field(None, description="safe or unsafe; null in a file from before that was judged")
    cautions: list[str] = Field([], description="why it is unsafe, a sentence each; `weakens` is among them")
    observation: str = Field("", description="what was seen that suggested the change")
    tests: str = Field("", description="what --test showed of a proven fix")
    runs: int = Field(0, description="with the change")
    failures: int = Field(0, description="of those runs")
    control_runs: int = Field(0, description="without the change, in turn with the confirming runs")
    control_failures: int = 0
    delay: float | None = Field(None, description="of all those runs")
    weakens: str | None = Field(None, description="what security it gives up")
    seconds: float | None = None
    change: str = Field("", description="the lines or the command to copy")
    where: str = ""
    detail: str = ""
    cell: str | None = Field(None, description="the id of the cell that ran it")
    saving: Ratio | None = Field(None, description="CPU without the remedy over CPU with it")


class CellResult(Record):
    id: str
    stage: str | None = None
    variant: str | None = None
    role: str = Field("subject", description="subject, or remedy or control for a cell that explains one")
    backend: str | None = None
    lock: str | None = None
    python: str | None = None
    openssl: str | None = None
    cryptography_openssl: str | None = None
    verdict: str
    expected: str | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    fastest_cpu_seconds: float | None = Field(None, description="of the cheapest block of marked work")
    server: Ledger = Field(default_factory=Ledger)
    load: LoadResult | None = None
    classes: Classes = Field(default_factory=Classes)
    error: str | None = None
    error_source: str | None = Field(None, description="script, request, greenlet, thread, process or future")
    error_stack: list[Frame] = []
    exit_status: int | None = Field(None, description="null if a signal or the lab ended it")
    last_words: list[str] = Field([], description="the last lines of output before a crash")
    hang_stacks: list[list[Frame]] = []
    hang_owners: list[str] = Field([], description="whose each of hang_stacks is")
    attempts: int | None = Field(None, description="requests begun to the lab's server, without retries")
    reached: list[str] = Field([], description="what it reached beside the lab's server and its own ports")
    unverified: bool = Field(False, description="a connection was made without certificate checks")
    settings: Settings = Field(default_factory=Settings)
    packages: dict[str, str] = {}
    conflicts: list[str] = Field([], description="declared requirements that the packages break")
    skipped_packages: list[str] = []
    highlight: list[str] = Field([], description="the packages that the experiment is about")
    note: str | None = None
    warnings: list[str] = []
    output: str = Field("", description="the end of the script's output")
    log: str | None = None
    sources: dict[str, str] = Field({}, description="the user's files that a report shows, by name")
    ca_loads: int | None = None
    leaks_judged: bool = Field(False, description="whether a watched run had enough requests to show a leak")
    contexts: int | None = None
    costs: list[Cost] = []
    parts: dict[str, Timing] = {}
    notes: dict[str, float | str] = {}
    samples: list[Sample] = []
    comparison: Comparison | None = None
    published: Published | None = None
    profiles: dict[str, list[str]] = {}
    blocked_at: BlockedAt | None = None
    timeline: list[Rebinding] | None = Field(None, description="null unless closely observed")
    unpatched: list[Unpatched] = []
    stale: list[Stale] = []
    import_order: dict[str, str] = {}
    cause: Cause | None = Field(None, description="null if there is no fault, or the lab does not know")
    activity: Activity | None = None
    findings: list[SerializeAsAny[Finding]] = Field([], description="the worst first")
    rate: Rate | None = None
    fixes: list[Fix] = []
    search: Search | None = None

    @property
    def as_expected(self) -> bool | None:
        return None if self.expected is None else self.verdict == self.expected


class Step(Record):
    version: str
    side: str = Field(description="good, bad, other (like neither end) or unbuilt")
    outcome: str


class Bisection(Record):
    name: str
    criterion: str
    steps: list[Step] = Field(description="from the good end to the bad end")
    undecided: list[str] = Field([], description="releases between last_good and first_bad")
    exhaustive: bool = False


IMPOSSIBLE = "impossible"
"""In place of the verdict of a grid's cell whose packages cannot be installed as they declare."""


class GridAxis(Record):
    name: str = Field(description="as it was given")
    title: str = Field(description="what a sentence calls it")
    values: list[str] = Field(description="versions are from the oldest")
    own: str | None = Field(None, description="the user's own value, which need not be among `values`")


class GridCell(Record):
    values: dict[str, str]
    verdict: str = Field(description="also impossible; skipped if it neither ran nor could be inferred")
    ran: bool = False
    cause: str | None = Field(None, description="the kind of error or of finding")
    reason: str | None = Field(None, description="why it is impossible")
    runs: list[str] = Field([], description="the outcome of each: VERDICT, or VERDICT: CAUSE")
    cell: str | None = Field(None, description="the id of its entry in `cells`")


class GridRule(Record):
    verdict: str
    cause: str | None = None
    text: str
    ranges: dict[str, list[str]] = Field(description="the values that it covers; any of an absent axis")
    unless: list[dict[str, list[str]]] = Field([], description="the parts of those that it does not cover")
    rest: bool = Field(False, description="it is the last, and covers only the cells that no other does")
    cells: int = 0
    ran: int = Field(0, description="of those cells")
    example: str | None = Field(None, description="the id of one of them in `cells`")

    @property
    def boxes(self) -> list[dict[str, list[str]]]:
        """Its own ranges, and those of each exception."""
        return [self.ranges, *self.unless]


def axes_named(rules: Sequence[GridRule]) -> set[str]:
    return {name for rule in rules for box in rule.boxes for name in box}


class Matrix(Record):
    """What is known of a grid as a whole."""

    axes: list[GridAxis]
    command: str = Field("", description="with one --vary for each axis, it repeats a cell")
    experiment: str = Field("", description="equal in the shards of one grid")
    shard: str | None = None
    ended: str = Field("done", description="done, budget, interrupted, or unsteady if it gave up")
    checked: int = Field(0, description="cells that the rules predicted rightly before they ran")
    exact: bool = Field(False, description="every possible cell ran, and no two runs of one disagreed")
    otherwise: str | None = Field(None, description="the outcome of the cells that no rule covers")
    unexplained: int = Field(0, description="cells that ran, and that no rule and not `otherwise` fits")
    irrelevant: list[str] = Field([], description="the axes that no rule names")
    nearest_healthy: dict[str, str] | None = Field(None, description="the values of the one nearest to `own`")
    own_packages: dict[str, str] = Field({}, description="the user's environment, or only its pins")
    notes: dict[str, str] = Field({}, description="what else moves with an axis, by its name")


class Results(Record):
    format: Literal[1]
    tlslab: str | None = None
    command: str | None = Field(None, description="repeats the run")
    stage_command: str | None = Field(None, description="runs the saved stage, as a stranger should")
    interrupted: bool = False
    cells: list[CellResult]
    last_good: str | None = None
    first_bad: str | None = None
    bisection: Bisection | None = None
    culprits: list[Culprit] | None = None
    sealing: Sealing | None = None
    grid: list[GridCell] | None = None
    rules: list[GridRule] | None = None
    matrix: Matrix | None = None
