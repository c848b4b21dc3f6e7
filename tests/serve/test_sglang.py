"""SGLang's protocol, against mocks of its ranks, and against its own code where that is installed."""

import asyncio
import hashlib
import io
import json
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq
from serving import data_url, encode, picture, serving, until

PICTURES = [picture(112, 112, 1), picture(140, 112, 2), picture(112, 168, 3)]
GRIDS = [[1, 8, 8], [1, 8, 10], [1, 12, 8]]


class Heading:
    pass


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return {
            "sglang.srt.disaggregation.encoder.receiver.EmbeddingData": Heading,
            "sglang.srt.multimodal.modality.Modality": {1: "IMAGE"}.get,
            "torch.bfloat16": "bfloat16",
        }[f"{module}.{name}"]


class Rank:
    def __init__(self):
        self.socket = zmq.Context.instance().socket(zmq.PULL)
        self.socket.RCVTIMEO = 120_000
        self.port = self.socket.bind_to_random_port("tcp://127.0.0.1")

    def receive(self):
        heading, *rows = self.socket.recv_multipart()
        return vars(Unpickler(io.BytesIO(heading)).load()), rows


def register(server, name, port, count=1):
    body = {"req_id": name, "receive_count": count, "receive_url": f"127.0.0.1:{port}", "modality": "IMAGE"}
    return server.post("/scheduler_receive_url", body)[0]


def part(name, items, **changes):
    usual = {"num_parts": 3, "part_idx": 1, "modality": "IMAGE", "prefill_host": "127.0.0.1", "embedding_port": None}
    return {"req_id": name, "mm_items": items} | usual | changes


@pytest.fixture(scope="module")
def server():
    with serving("--sglang") as started:
        yield started


@pytest.fixture(scope="module")
def rows():
    return [encode(file, "--dtype", "bf16") for file in PICTURES]


def test_ranks_that_come_before_and_after_get_the_rows(server, rows):
    early, late, name = Rank(), Rank(), "é_local_part_1"
    items = [
        data_url(PICTURES[0]),
        {"url": data_url(PICTURES[1]), "detail": "high"},
        data_url(PICTURES[2]).split(",")[1],
    ]
    assert register(server, name, early.port, 2) == register(server, name, early.port, 2) == 200
    assert register(server, name, late.port, 3) == 400
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(server.post, "/encode", part(name, items))
        heading, frames = early.receive()
        assert not answer.done()
        assert server.post("/encode", part(name, items))[0] == 400
        assert register(server, name, late.port, 2) == 200
        assert late.receive() == (heading, frames)
        assert answer.result() == (200, None)
    assert frames == [b"".join(rows)]
    assert {key: value for key, value in heading.items() if value is not None} == {
        "req_id": name, "num_parts": 3, "part_idx": 1, "modality": "IMAGE",
        "grid_dim": GRIDS, "shape": [60, 4096], "dtype": "bfloat16",
    }  # fmt: skip


def test_the_tokenizer_may_take_the_rows_itself(server, rows):
    tokenizer = Rank()
    for file, expected in zip(PICTURES, rows, strict=True):
        assert server.post("/encode", part("own", [data_url(file)], embedding_port=tokenizer.port)) == (200, None)
        assert tokenizer.receive()[1] == [expected]


def test_a_failure_reaches_every_rank_and_spares_the_next_try(server, rows):
    early, late = Rank(), Rank()
    register(server, "bad", early.port, 3)
    status, answer = server.post("/encode", part("bad", [data_url(PICTURES[0]), data_url(b"no image")]))
    assert status == 400 and answer["message"].startswith("mm_items[1]: ")
    register(server, "bad", late.port, 3)
    for heading, frames in (early.receive(), late.receive()):
        assert (heading["error_msg"], heading["error_code"], frames) == (answer["message"], 400, [])
    assert server.post("/encode", part("bad", [data_url(PICTURES[0])], embedding_port=early.port))[0] == 200
    assert early.receive()[1] == rows[:1]


def test_a_content_hash_is_checked(server):
    rank, right = Rank(), "sha256:" + hashlib.sha256(PICTURES[0]).hexdigest()
    for file, status in zip(PICTURES, (200, 400), strict=False):
        item = {"url": data_url(file), "content_hash": right}
        assert server.post("/encode", part("hashed", [item], embedding_port=rank.port))[0] == status


@pytest.mark.parametrize("changes", [{"modality": "VIDEO"}, {"part_idx": 3}, {"mm_items": []}, {"req_id": 7}])
def test_a_wrong_field_is_named(server, changes):
    status, answer = server.post("/encode", part("wrong", [data_url(PICTURES[0])]) | changes)
    assert status == 400 and next(iter(changes)) in answer["message"]


def test_a_client_that_leaves_frees_its_rows(server):
    connection = server.connect()
    before = server.metric("inputs_total")
    connection.request("POST", "/encode", json.dumps(part("left", [data_url(PICTURES[0])])))
    until(lambda: server.metric("inputs_total") > before)
    assert server.metric("held_bytes") > 0
    connection.close()
    until(lambda: server.metric("held_bytes") == 0)


def test_a_rank_that_is_dead_or_stops_reading_times_out():
    # What a PULL socket says as it connects, in ZMTP 3.0: its greeting, and READY.
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL" + bytes(48) + b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PULL"
    with serving("--sglang", "--timeout", "1", "--max-tokens", "16") as server, socket.socket() as rank:
        rank.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        rank.bind(("127.0.0.1", 0))
        port = rank.getsockname()[1]
        status, answer = server.post("/encode", part("dead", [data_url(PICTURES[0])], embedding_port=port))
        assert status == 504 and f"127.0.0.1:{port}" in answer["message"]

        rank.listen()
        with ThreadPoolExecutor() as threads:
            # More than the kernel holds for a connection.
            stalled = threads.submit(
                server.post, "/encode", part("stalled", [data_url(PICTURES[0])] * 48, embedding_port=port)
            )
            with rank.accept()[0] as connection:
                connection.sendall(greeting)
                assert stalled.result()[0] == 504
                assert b"EmbeddingData" in connection.recv(1024, socket.MSG_WAITALL)
        until(lambda: server.metric("held_bytes") == 0)


def test_sigterm_waits_for_the_ranks_of_accepted_work(rows):
    rank = Rank()
    with serving("--sglang") as server, ThreadPoolExecutor() as threads:
        answer = threads.submit(server.post, "/encode", part("last", [data_url(PICTURES[0])]))
        until(lambda: server.metric("inputs_total"))
        server.process.terminate()
        until(lambda: "stopping" in server.get("/health"))
        assert register(server, "last", rank.port) == 200
        assert (rank.receive()[1], answer.result()[0], server.process.wait(60)) == (rows[:1], 200, 0)


def test_sglangs_own_sender_and_receiver(server, rows):
    receiver = pytest.importorskip("sglang.srt.disaggregation.encoder.receiver")
    image, rank = receiver.Modality.IMAGE, Rank()
    sender = object.__new__(receiver.MMReceiverHTTP)
    sender.host, sender.encode_urls = "127.0.0.1", [server.url, server.url]

    def send(name, files, shares):
        for index in range(len(shares)):
            register(server, receiver.create_part_req_id(name, index), rank.port)
        items = [{"url": data_url(file), "modality": image} for file in files]
        return asyncio.run(sender.encode(name, items, None, "encode", {image: shares}))

    assert send("good", PICTURES, [1, 2]) is None
    whole = None
    while whole is None or not whole.ready:
        heading, values = rank.socket.recv_multipart()
        piece = receiver.safe_pickle_loads(heading)
        assert receiver._embedding_part_matches_request(piece, "good")
        receiver.WaitingZmqRequest._extract_embedding_from_buffer(None, piece, [heading, bytearray(values)])
        whole = receiver._aggregate_embedding_part(whole, piece, "glm5_next")
    assert whole.get_embedding(is_concat=True)[image].view(receiver.torch.uint8).numpy().tobytes() == b"".join(rows)
    assert whole.get_mm_extra_meta()["img_grid_thw"].tolist() == GRIDS

    failure = send("failed", [b"no image"], [1])
    pushed = receiver.safe_pickle_loads(rank.socket.recv())
    assert (pushed.error_msg, pushed.error_code) == (failure.error_msg, failure.error_code)
    assert failure.error_code == 400
