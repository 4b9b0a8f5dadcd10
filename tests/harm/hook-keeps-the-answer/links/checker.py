import httpx

from links import settings
from links.tracing import logged


class Checker:
    def __init__(self):
        self.failures = []
        self.client = httpx.Client(
            limits=httpx.Limits(max_connections=settings.CONNECTIONS),
            timeout=httpx.Timeout(10, pool=settings.POOL_WAIT),
            event_hooks={"response": [self.note_failure]},
        )

    def note_failure(self, response):
        if response.is_error:
            self.failures.append(response)

    @logged
    def exists(self, name):
        request = self.client.build_request("GET", f"{settings.FILES_URL}/{name}")
        answer = self.client.send(request, stream=True)  # the files are large
        return answer.is_success

    def explain_failures(self):
        return [f"{failure.url}: {failure.read().decode()}" for failure in self.failures]
