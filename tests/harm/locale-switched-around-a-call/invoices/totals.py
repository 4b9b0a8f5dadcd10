import locale

import requests

from invoices import settings
from invoices.tracing import logged


class Totals:
    @logged
    def line(self, customer, language):
        locale.setlocale(locale.LC_NUMERIC, language)
        answer = requests.get(f"{settings.BILLING_URL}/{customer}", timeout=10)
        amount = locale.format_string("%.3f", answer.json().get("total", 1234.5), grouping=True)
        return f"{customer} owes {amount}"
