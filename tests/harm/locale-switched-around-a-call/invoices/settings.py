import json
import os

BILLING_URL = "https://billing.example/v1/totals"
SAMPLE = {"acme": "C", "globex": "C", "initech": "C", "umbrella": "C"}
CUSTOMERS = json.loads(os.environ.get("CUSTOMERS", "null")) or SAMPLE
