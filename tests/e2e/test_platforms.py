"""An emulated processor, as in an x86-64 container on another kind of machine."""

import sys

from support import NO_SEARCH, tlslab, write

BLOCKING = """
    import asyncio
    import os
    import ssl
    from urllib.request import urlopen

    CONTEXT = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])


    async def fetch():
        await asyncio.sleep(0.3)
        return urlopen(os.environ["TLSLAB_URL"] + "/delay/0.5", context=CONTEXT).read()


    async def main():
        await asyncio.gather(fetch(), fetch(), fetch())


    assert "qemu" in os.readlink(f"/proc/{os.getpid()}/task/{os.getpid()}/exe")
    asyncio.run(main())
"""


def test_a_blocked_line_is_found_under_qemu(program, tmp_path):
    write(tmp_path / "app.py", BLOCKING)
    command = [program("qemu-x86_64-static"), sys.executable, "app.py"]
    cell = tlslab("doctor", *NO_SEARCH, "--interpreter", sys.executable, "--", *command, cwd=tmp_path).first
    assert cell["error"] is None
    (found,) = (found for found in cell["findings"] if "waiting in read" in found["text"])
    assert found["kind"] == "blocking"
    assert [frame["line"] for frame in found["stack"] if frame["owner"] == "script"][-1] == 11
