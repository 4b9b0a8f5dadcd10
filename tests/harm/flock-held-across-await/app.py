from fastapi import FastAPI, Request

from billing.statements import Statements

app = FastAPI()
statements = Statements()


@app.get("/statement")
async def statement(request: Request, account: str = "acme"):
    note = (await request.body()).decode()
    return await statements.issue(account, note)
