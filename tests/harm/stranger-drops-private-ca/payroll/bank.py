import httpx

from payroll import settings
from payroll.tracing import logged


class Bank:
    @logged
    def is_open(self, number):
        with httpx.Client(base_url=settings.BANK_URL, verify=settings.BANK_CA) as client:
            return client.get(f"/accounts/{number}").is_success
