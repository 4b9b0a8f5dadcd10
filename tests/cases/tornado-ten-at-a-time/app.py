import os
import time

from tornado import gen, ioloop
from tornado.httpclient import AsyncHTTPClient

http_client = AsyncHTTPClient()


@gen.coroutine
def long_request(number):
    response = yield http_client.fetch("%s/delay/0.5?n=%d" % (os.environ["TLSLAB_URL"], number))
    return len(response.body)


@gen.coroutine
def main():
    began = time.time()
    sizes = yield [long_request(number) for number in range(50)]
    print(len(sizes), "replies in %.1f s" % (time.time() - began))


ioloop.IOLoop.current().run_sync(main)
