from fastapi import FastAPI

from shop.checkout import Checkout

app = FastAPI()
checkout = Checkout()


@app.get("/buy")
async def buy(seat: str = "12A"):
    return await checkout.buy(seat)
