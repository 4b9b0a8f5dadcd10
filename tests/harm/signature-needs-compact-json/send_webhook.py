from partner.webhooks import Webhooks

print(Webhooks().send({"event": "order.paid", "order": 7}))
