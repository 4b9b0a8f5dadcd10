from fastapi import FastAPI

from stock.shelf import Shelf

app = FastAPI()
shelf = Shelf()


@app.get("/reserve")
async def reserve(sku: str = "A1"):
    return {"reserved": shelf.take_one(sku)}
