import os

CATALOG_URL = "https://catalog.example/v1/items"
WEBHOOK_URL = "https://hooks.example/v1/events"
WEBHOOK_SECRET = b"dummy"
PROXY = os.environ.get("CATALOG_PROXY")
