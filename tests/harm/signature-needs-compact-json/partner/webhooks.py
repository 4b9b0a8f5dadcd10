import hashlib
import hmac
import json

import httpx

from partner import settings
from partner.tracing import logged


class Webhooks:
    @logged
    def send(self, event):
        # The same bytes that httpx sends for json=, since 0.28.
        body = json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode()
        signature = hmac.new(settings.WEBHOOK_SECRET, body, hashlib.sha256).hexdigest()
        return httpx.post(settings.WEBHOOK_URL, json=event, headers={"X-Signature": signature}).status_code
