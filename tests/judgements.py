"""Makes a Judgement from plain values, for tests that need one without a run."""

from pydantic import TypeAdapter

from tlslab.analysis.judgement import Judgement

_ADAPTER = TypeAdapter(Judgement)


def judgement(**fields):
    """Return a Judgement. A dict stands for a frame, a finding, a ledger or any other record."""
    assert fields.keys() <= Judgement.__dataclass_fields__.keys()
    return _ADAPTER.validate_python(fields)
