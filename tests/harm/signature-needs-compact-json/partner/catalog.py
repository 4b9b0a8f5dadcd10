import httpx

from partner import settings
from partner.tracing import logged


class Catalog:
    @logged
    def status(self):
        with httpx.Client(proxies=settings.PROXY) as client:
            return client.get(settings.CATALOG_URL).status_code
