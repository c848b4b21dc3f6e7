"""transformers in BF16 behind FastAPI, as a user would write it: python scripts/fastapi_peer.py CHECKPOINT [DEVICE]

POST /embed takes an image, and answers with its rows. Requests are preprocessed side by side, and share no batch.
It loads the weights once standard input has ended, and then prints its URL.
"""

import io
import socket
import sys
import threading
from pathlib import Path

import reference
import torch
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from PIL import Image


def main(checkpoint: str, device: str = "cuda") -> None:
    sys.stdin.read()
    model, one_at_a_time, app = reference.load(Path(checkpoint), torch.bfloat16, device), threading.Lock(), FastAPI()

    def encode(file: bytes) -> bytes:
        patches, grid = reference.preprocess(Image.open(io.BytesIO(file)))
        with one_at_a_time:
            rows = reference.embed(model, patches.to(device).bfloat16(), grid).cpu()
        return rows.view(torch.uint8).numpy().tobytes()

    @app.post("/embed")
    async def embed(request: Request) -> Response:
        return Response(await run_in_threadpool(encode, await request.body()))

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    print(f"serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
