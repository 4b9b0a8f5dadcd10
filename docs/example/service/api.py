import os

import asyncpg
import requests
from fastapi import FastAPI, Header, HTTPException

app = FastAPI()


@app.post("/orders", status_code=201)
async def order(item: dict[str, str], authorization: str = Header("")):
    if authorization != f"Bearer {os.environ['API_TOKEN']}":
        raise HTTPException(401)
    answer = requests.post("https://api.billing.example/v1/charges", json=item, timeout=30)
    database = await asyncpg.connect(os.environ["DATABASE_URL"])
    await database.execute("INSERT INTO orders (sku, paid) VALUES ($1, $2)", item["sku"], answer.ok)
    await database.close()
    return {"paid": answer.ok}
