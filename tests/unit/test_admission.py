"""Which pictures may be in memory at once."""

import asyncio

from gated import until
from streamocr.pipeline.engine.admission import Admission


async def test_large_pictures_wait_in_order_and_hold_up_no_small_one():
    admission, inside, leave = Admission(in_flight=1), [], asyncio.Semaphore(0)

    async def read(megapixels):
        async with admission.alone(megapixels * 10**6):
            inside.append(megapixels)
            await leave.acquire()

    reads = {size: asyncio.create_task(read(size)) for size in (100, 140, 141, 20, 1, 2)}
    await until(lambda: inside == [100, 1])
    reads.pop(141).cancel()
    leave.release()
    await until(lambda: inside == [100, 1, 140])
    for _ in range(4):
        leave.release()
    await asyncio.gather(*reads.values())
    assert sorted(inside[3:]) == [2, 20]
