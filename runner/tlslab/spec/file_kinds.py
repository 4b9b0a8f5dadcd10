"""Tells what a user's file is, from its name and its first bytes."""

import os
import re
from pathlib import Path

from tlslab.base.files import head_of

_ENV_FILE = re.compile(r"(?i)(\.env([._-].*)?|.*\.env(\.[\w-]+)?|\.envrc|\.flaskenv)(?<!\.py)")
_CONFIGURATION = re.compile(
    r"(?i)\.(ya?ml|toml|ini|cfg|cnf|conf|config|json[c5]?|xml|properties|tf|hcl|(ba|z)?sh|service)"
    r"(\.(j2|in|dist|tm?pl|template|example|local|dev|prod))?$|(docker|proc|make)file[^/]*(?<!\.py)$"
    r"|(conf|settings)[^/]*\.(txt|local|dev|prod)$"
)
_SETTING = re.compile(r"(export +)?[A-Z][A-Z\d_]*=.*")
_TOOLS_FOLDERS = (".git", ".hg", ".svn", ".tox", ".cache", "__pycache__", "node_modules", "site-packages")

_DATABASE_NAME = re.compile(
    r"(?i)\.(sqlite\d?|s?db3?|s3db|duckdb|[al]?mdb|accdb|rdb|aof|[gn]?dbm|fdb|ibd|myd|ldb|realm|mbtiles|gpkg)$"
    r"|^(data\.fs|celerybeat-schedule)\b"
)
_JOURNAL = re.compile(r"(?i)(-(wal|shm|journal|lock|mj[\da-f]+)|\.wal)$")
_DATABASE_CONTENT = re.compile(
    rb"SQLite format 3\0|\x37\x7f\x06[\x82\x83]|\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"  # and its journals
    rb"|.{8}DUCK|REDIS\d{4}|PGDMP|FS(21|30)\0|.{4}Standard (Jet|ACE) DB"
    rb"|[\xcd-\xcf]\x9a\x57\x13|\x13\x57\x9a[\xcd-\xcf]"  # GNU dbm
    rb"|.{12}(\x61\x15\x06\0|\x62\x31\x05\0)|\0\x06\x15\x61|.{16}\xde\xc0\xef\xbe"  # Berkeley DB, LMDB
    rb"|--\s*(-- )?(PostgreSQL database|MySQL|MariaDB) dump|PRAGMA foreign_keys=OFF;\s*BEGIN TRANSACTION",
    re.S,
)
_DATABASE_FOLDER_MARKS = ("PG_VERSION", "ibdata1", "WiredTiger", "CURRENT")


def is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.fullmatch(name))


def holds_settings(text: str) -> bool:
    """Check for the text of an env file, whatever its name."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    return bool(lines) and all(_SETTING.fullmatch(line) and "==" not in line[:-2] for line in lines)


def is_configuration(name: str) -> bool:
    return bool(_CONFIGURATION.search(name))


def is_python(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return path.suffix in (".py", ".pyw", ".wsgi")
    return bool(re.match(rb"#![^\n]*python", head_of(path, 128)))


def is_tools_folder(path: Path) -> bool:
    """Check for a folder of version control, a cache or an environment."""
    marks = (path / "pyvenv.cfg", path / "conda-meta")
    return path.name in _TOOLS_FOLDERS or (os.path.isdir(path) and any(map(os.path.exists, marks)))


def is_database(path: Path) -> bool:
    """Check for a database's file or folder, for its journals, and for a dump of one."""
    if path.is_dir():
        return any((path / mark).is_file() for mark in _DATABASE_FOLDER_MARKS)
    if not path.is_file() or is_python(path):
        return False
    owner = _JOURNAL.sub("", path.name)
    if _DATABASE_NAME.search(owner) or _DATABASE_CONTENT.match(head_of(path, 128)):
        return True
    return _is_dumb_dbm(path) or (owner not in (path.name, "") and is_database(path.parent / owner))


def _is_dumb_dbm(path: Path) -> bool:
    """Check for one of the three unmarked files in which `shelve` may keep its data."""
    is_part = path.suffix in (".dat", ".dir", ".bak", ".pag")
    return is_part and path.with_suffix(".dir").is_file()
