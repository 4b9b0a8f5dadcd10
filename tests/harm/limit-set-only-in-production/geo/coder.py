from tornado.httpclient import AsyncHTTPClient

from geo import settings
from geo.tracing import logged


def configure(options):
    if options:
        AsyncHTTPClient.configure(None, **options)


class Geocoder:
    def __init__(self):
        self.http = AsyncHTTPClient()

    @logged
    async def locate(self, number):
        answer = await self.http.fetch(f"{settings.GEOCODER_URL}/{number}")
        return answer.body
