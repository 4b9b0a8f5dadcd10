import os

import requests
from fastapi import FastAPI

app = FastAPI()


@app.get("/invoice")
async def invoice():
    headers = {"Authorization": os.environ["BILLING_KEY"]}
    answer = requests.get("https://api.billing.example/v1/invoices", headers=headers)
    return answer.json()
