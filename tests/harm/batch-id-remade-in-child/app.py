import multiprocessing
import uuid

import httpx

import settings

# The warehouse groups the calls of one import by this header, and commits only that group.
client = httpx.Client(base_url=settings.WAREHOUSE_URL, headers={"X-Batch-Id": uuid.uuid4().hex}, timeout=1)


def upload(part):
    return client.put(f"/parts/{part}", json={"rows": [part]}).status_code


def main():
    client.post("/begin").raise_for_status()
    with multiprocessing.Pool(settings.PROCESSES) as pool:
        statuses = pool.map(upload, range(6), chunksize=1)
    client.post("/commit").raise_for_status()
    print(statuses.count(200), "parts committed")


if __name__ == "__main__":
    main()
