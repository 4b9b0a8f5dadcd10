from pricing.lists import PriceLists

lists = PriceLists()
known = lists.load_all()  # once, in the master


def application(environ, start_response):
    region = environ["PATH_INFO"].strip("/")
    if region not in known:
        start_response("404 Not Found", [])
        return []
    start_response("200 OK", [("Content-Type", "application/json")])
    return [lists.fetch(region)]
