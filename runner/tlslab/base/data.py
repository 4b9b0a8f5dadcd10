"""Where the lab's own data is: inside the package when installed, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

STAGES = _ROOT / "stages"
IMAGES = _ROOT / "images"
PROBE = _ROOT / "probe"
SCRIPTS = IMAGES / "scripts"
