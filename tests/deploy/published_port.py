"""Stands in for Docker's proxy: published_port.py NAMESPACE_FILE LISTEN TARGET."""

import asyncio
import os
import socket
import sys


async def copy(reader, writer):
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()


async def main(namespace, listen, target):
    async def forward(reader, writer):
        answers, requests = await asyncio.open_connection(*target.split(":"))
        await asyncio.gather(copy(reader, requests), copy(answers, writer), return_exceptions=True)

    host, port = listen.split(":")
    # A socket stays in the namespace where it was made.
    listener = socket.create_server((host, int(port)))
    os.setns(os.open(namespace, os.O_RDONLY))
    print("Listening", flush=True)
    await (await asyncio.start_server(forward, sock=listener)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
