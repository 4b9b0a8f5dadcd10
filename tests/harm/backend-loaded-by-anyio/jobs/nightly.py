"""Run by cron, in a process of its own, with the same requirements."""
import anyio

# The last is Trio, whose strict cancellation this job was written for.
BACKEND = anyio.get_all_backends()[-1]


async def main():
    await anyio.sleep(0)
    print("nightly job ran")


anyio.run(main, backend=BACKEND)
