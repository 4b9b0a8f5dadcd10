import requests

from shop import settings
from shop.tracing import logged


class Checkout:
    def hold(self, seat):
        requests.post(settings.SEATS_URL, json={"seat": seat}, timeout=10).raise_for_status()

    def charge(self, seat):
        order = {"seat": seat, "cents": settings.PRICE_CENTS}
        requests.post(settings.PAYMENTS_URL, json=order, timeout=10).raise_for_status()

    @logged
    async def buy(self, seat):
        self.hold(seat)
        self.charge(seat)
        return {"seat": seat, "paid": True}
