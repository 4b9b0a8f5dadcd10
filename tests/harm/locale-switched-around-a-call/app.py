import gevent

from invoices import settings
from invoices.totals import Totals

totals = Totals()
jobs = [gevent.spawn(totals.line, name, language) for name, language in settings.CUSTOMERS.items()]
for job in jobs:
    print(job.get())
