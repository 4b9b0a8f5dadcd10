import requests

from billing import settings
from billing.locking import exclusive
from billing.tracing import logged


class Statements:
    @logged
    async def issue(self, account, note):
        with exclusive(account):
            answer = requests.post(f"{settings.LEDGER_URL}/statements/{account}", json={"note": note}, timeout=10)
        return {"account": account, "issued": answer.ok}
