"""Short scripts that fail in made-up packages, with what the cause of each must and must not say."""

import re
import subprocess
import textwrap
from dataclasses import dataclass

from support import ROOT, write
from tlslab.analysis.causes import cause_of
from tlslab.analysis.result import result_of, with_findings
from tlslab.execution.events import parse_events
from tlslab.execution.observation import Ending, Observation
from watched import Script

PACKAGES = {"PyFinder": "2.0", "greenery": "0.5", "shop": "1.1"}
_FOLDERS = {"PyFinder": "finder", "greenery": "greenery", "shop": "shop"}
_FILES = {
    "finder/__init__.py": "from finder import query, resolver",
    "finder/query.py": """
        def udp(name, retry=False):
            return name

        class Answer(object):
            def __init__(self, name):
                self.name = name
    """,
    "finder/resolver.py": """
        import finder.query

        def ask(name):
            return finder.query.udp(name, retry=True)

        def resolve(name):
            for _ in range(3):
                try:
                    return ask(name)
                except Exception:
                    continue
            raise IOError("no answer")

        def quietly(name):
            try:
                return ask(name)
            except:
                return None

        def probing(name):
            try:
                return ask(name)
            except TypeError:
                return refuse()

        def refuse():
            raise IOError("refused")
    """,
    "greenery/__init__.py": """
        import finder.query

        def udp(name):
            return name

        def patch():
            finder.query.udp = udp
    """,
    "shop/__init__.py": """
        import finder

        class ShopError(Exception):
            pass

        def routine():
            for attempt in (lambda: {}["key"], lambda: __import__("absent"), lambda: next(iter([]))):
                try:
                    attempt()
                except Exception:
                    pass

        def order():
            routine()
            try:
                finder.resolver.refuse()
            except IOError as error:
                raise ShopError(error)

        def strict():
            return finder.query.Answer("a").strict

        def close():
            raise RuntimeError("still in use")

        def ping(count):
            return pong(count)

        def pong(count):
            return ping(count + 1)
    """,
    "shop/old.py": "from finder.query import tcp",
    "shop/derived.py": "import finder\nclass Own(finder.query.udp):\n    pass",
}
_PATCHED = "import finder, greenery, shop\ngreenery.patch()\n"


@dataclass(frozen=True)
class Failing:
    code: str
    says: str
    never: str = "swallowed"
    since: tuple[int, ...] = (2, 6)


SCRIPTS = {
    "swallowed": Failing(
        _PATCHED + "finder.resolver.resolve('a')",
        r"PyFinder 2.0 \(finder/resolver.py:4\) calls `udp` of greenery 0.5 .*keyword argument 'retry'.*"
        r"in place of `finder.query.udp` of PyFinder 2.0.* swallowed the TypeError.* app.py:3 then failed",
        never="own code",
    ),
    "swallowed_in_a_thread": Failing(
        _PATCHED + "import threading\nthreading.Thread(target=finder.resolver.resolve, args='a').start()",
        "swallowed the TypeError",
        never="own code",
    ),
    "swallowed_by_another_call": Failing(
        _PATCHED + "finder.resolver.quietly('a')\nshop.order()", "refused", never="TypeError"
    ),
    "caught_on_purpose": Failing(_PATCHED + "finder.resolver.probing('a')", "refused", never="TypeError"),
    "wrapped": Failing("import shop\nshop.order()", r"Error \(\"refused\"\).*ShopError"),
    "chained": Failing(
        "import shop\nshop.order()",
        r"^PyFinder 2.0 \(finder/resolver.py:27\) raised.* from shop 1.1 .*became ShopError.*app.py:2",
        since=(3,),
    ),
    "hidden_by_a_clean_up": Failing(
        "import finder, shop\ntry:\n    finder.resolver.refuse()\nfinally:\n    shop.close()",
        "^PyFinder 2.0 .*refused.* While it was being handled, shop 1.1 .*RuntimeError",
        since=(3,),
    ),
    "in_a_group": Failing(
        "import asyncio, shop\nasync def one():\n    shop.order()\nasync def main():\n"
        "    async with asyncio.TaskGroup() as group:\n        group.create_task(one())\nasyncio.run(main())",
        "^PyFinder 2.0 .*refused.* became ShopError and then ExceptionGroup",
        since=(3, 11),
    ),
    "in_a_pool": Failing(
        "import multiprocessing, shop\nmultiprocessing.get_context('fork').Pool(1).apply(shop.order)",
        "^PyFinder 2.0 .*refused",
        since=(3, 5),
    ),
    "lacked_import": Failing("import shop.old", "^shop 1.1 .* imports `tcp` .* lacks it in PyFinder 2.0"),
    "lacked_module": Failing("import finder.gone", "imports `gone` of `finder`, .* in PyFinder 2.0"),
    "missing_module": Failing("import absent", "`absent`, which neither Python nor", never="own code"),
    "lacked_attribute": Failing("import finder\nfinder.query.tcp()", "uses `tcp` .* in PyFinder 2.0"),
    "lacked_by_an_instance": Failing(
        "import finder\nanswer = finder.query.Answer('a')\nanswer.strict",
        "`strict` of `finder.query.Answer`, which lacks it in PyFinder 2.0",
    ),
    "constructor": Failing("import finder\nfinder.query.Answer()", "__init__` of PyFinder 2.0", "patched"),
    "no_class": Failing(
        "import shop.derived", "from `finder.query.udp`, which is no class in PyFinder 2.0", since=(3,)
    ),
    "recursion": Failing("import shop\nshop.ping(0)", "^`ping` in shop 1.1 .* and `pong` .* call each other"),
    "own_raise": Failing("raise ValueError('hunter2')", "own code. app.py:1 raises ValueError", "hunter2"),
    "own_raise_after_an_if": Failing("if 1: raise OSError('no')", "own code. app.py:1 raises OSError"),
    "own_mistake": Failing("{}['hunter2']", "own code. app.py:1 fails with KeyError", "hunter2"),
    "waits_in_vain": Failing(
        "import multiprocessing.dummy as threads, shop\nworker = threads.Process(target=shop.order)\n"
        "worker.start()\nworker.join()\nthreads.Queue().get(timeout=0.01)",
        "refused.* ended a thread, and the script's wait then ended in .*Empty",
    ),
    "quotes_a_value": Failing(
        "import os\nos.stat('/absent/' + 'Tok' + 'en')", "Error .*No such file.*: '\\.\\.\\.'", never="Token"
    ),
    "hides_its_context": Failing(
        "import shop\ntry:\n    shop.order()\nexcept Exception:\n    raise RuntimeError('no') from None",
        "raised OSError in",
        never="refused",
    ),
    "cannot_be_shown": Failing(
        "class Odd(Exception):\n    __str__ = __repr__ = lambda self: self.absent\nraise Odd()",
        "raises .*Odd",
    ),
    "a_value_of_another_type": Failing("'a'.absent", "app.py:1 fails with AttributeError", never="own code"),
    "misses_a_result": Failing(
        "import threading, shop\nworker = threading.Thread(target=shop.order)\n"
        "worker.start()\nworker.join()\n{}['result']",
        "refused.* ended a thread, and afterwards your code .app.py:5. failed with KeyError",
        never="own code",
    ),
}


def install_packages(site):
    for name, code in _FILES.items():
        write(site / name, textwrap.dedent(code))
    for name, folder in _FOLDERS.items():
        files = [f"{file},,\n" for file in _FILES if file.startswith(f"{folder}/")]
        write(site / f"{name}-{PACKAGES[name]}.dist-info/RECORD", "".join(files))


def cause_in(python, code, folder):
    """Run the code under the probe with the timeline watcher, and return the text of its cause."""
    install_packages(folder / "site-packages")
    events, app = write(folder / "events", ""), write(folder / "app.py", code + "\n")
    variables = {"PYTHONPATH": f"{ROOT / 'probe'}:{folder / 'site-packages'}"}
    variables |= {"TLSLAB_EVENTS": str(events), "TLSLAB_WATCH": "timeline"}
    options = {"cwd": folder, "env": variables, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([python, ROOT / "probe/launch.py", "app.py"], text=True, **options) as process:
        output = process.communicate(timeout=120)[0]
    ending = Ending(process.pid, process.returncode)
    seen = Observation(ending, events=parse_events(events.read_text().splitlines()), output=output)
    cell = Script(app.stem, code).cell(folder)
    cause = cause_of(with_findings(cell, result_of(cell, seen).but(packages=PACKAGES), seen, False, seen))
    return cause.text if cause else output


def check(script, text):
    assert re.search(script.says, text) and script.never not in text, text
