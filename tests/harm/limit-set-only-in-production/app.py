import asyncio

from geo import settings
from geo.coder import Geocoder, configure


async def main():
    configure(settings.HTTP_CLIENT)
    coder = Geocoder()
    print(len(await asyncio.gather(*(coder.locate(number) for number in range(30)))), "addresses")


asyncio.run(main())
