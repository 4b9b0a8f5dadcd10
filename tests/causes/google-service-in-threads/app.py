from concurrent.futures import ThreadPoolExecutor

import httplib2
from googleapiclient.discovery import build

books = build(
    "books", "v1", http=httplib2.Http(timeout=5), client_options={"api_endpoint": "https://books.api.example/"}
)


def look_up(volume):
    return bool(books.volumes().get(volumeId=volume).execute())


print(look_up("first"))
with ThreadPoolExecutor(6) as pool:
    print(list(pool.map(look_up, "abcdef")))
