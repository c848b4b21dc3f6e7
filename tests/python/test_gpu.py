"""Results on the card, and encoders beside PyTorch's own work. These need a GPU, and PyTorch with CUDA."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import SAMPLE, noise, same

import glmvis

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

IMAGES = [noise(224, 224, 3, seed=seed) for seed in range(6)]


@pytest.fixture(scope="module")
def gpu(weights):
    with glmvis.Encoder(weights, device="cuda") as opened:
        yield opened


@pytest.fixture(scope="module")
def expected(gpu):
    return [gpu.encode(image).embedding.copy() for image in IMAGES]


def hold_back_the_stream():
    """What is queued on the current stream after this waits for some tenths of a second."""
    torch.cuda._sleep(500_000_000)


@pytest.mark.parametrize("precision", ["half", "exact"])
def test_values_are_the_command_lines(weights, command, precision):
    command(SAMPLE, "--precision", precision, "-o", "out.npy", device="cuda")
    with glmvis.Encoder(weights, "cuda", precision) as encoder:
        assert (encoder.info.backend, encoder.info.precision) == ("cuda", precision)
        assert same(encoder.encode(SAMPLE).embedding, np.load("out.npy"))
        assert same(list(encoder.map([*IMAGES, SAMPLE, *IMAGES]))[len(IMAGES)].embedding, np.load("out.npy"))


@pytest.mark.parametrize("options", [{}, {"pool": "mean"}, {"stage": "patches"}])
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("source", [IMAGES[0], np.stack(IMAGES)], ids=["image", "clip"])
def test_values_on_the_card_are_those_on_the_host(gpu, source, dtype, options):
    on_card = torch.from_dlpack(gpu.encode(source, on_device=True, dtype=dtype, **options).embedding)
    on_host = torch.from_dlpack(gpu.encode(source, dtype=dtype, **options).embedding)
    assert (on_card.device.type, on_host.device.type) == ("cuda", "cpu")
    assert on_card.dtype == {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[dtype]
    assert torch.equal(on_card.cpu(), on_host)


@pytest.mark.parametrize("side_stream", [False, True])
def test_memory_on_the_card_waits_for_its_reader(gpu, expected, side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else torch.cuda.default_stream()):
        copies = [torch.empty(rows.shape, device="cuda") for rows in expected]
        hold_back_the_stream()
        for image, copy in zip(IMAGES, copies, strict=True):
            copy.copy_(torch.from_dlpack(gpu.encode(image, on_device=True).embedding))
    torch.cuda.synchronize()
    assert all(same(copy.cpu(), rows) for copy, rows in zip(copies, expected, strict=True))


def test_an_asynchronous_copy_from_the_host_is_safe(gpu, expected):
    assert not torch.from_numpy(gpu.encode(IMAGES[0]).embedding).is_pinned()
    hold_back_the_stream()
    copies = [torch.from_numpy(gpu.encode(image).embedding).to("cuda", non_blocking=True) for image in IMAGES]
    assert all(same(copy.cpu(), rows) for copy, rows in zip(copies, expected, strict=True))


def test_a_forked_child_keeps_the_results_that_it_was_given(gpu, expected):
    def check(rows):
        reused.wait()
        raise SystemExit(0 if same(rows, expected[0]) else 1)

    context = multiprocessing.get_context("fork")
    reused = context.Event()
    child = context.Process(target=check, args=(gpu.encode(IMAGES[0]).embedding,))
    child.start()  # and drops its arguments
    later = list(gpu.map(IMAGES[1:] * 20))
    reused.set()
    child.join()
    assert child.exitcode == 0
    assert same(later[0].embedding, expected[1])


def test_a_tensor_says_how_to_use_it(gpu):
    tensor = gpu.encode(IMAGES[0], on_device=True).embedding
    with pytest.raises(TypeError, match="torch.from_dlpack"):
        np.asarray(tensor)
    assert torch.from_dlpack(tensor).data_ptr() == torch.from_dlpack(tensor).data_ptr()
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(BufferError, match="another CUDA stream"):
        torch.from_dlpack(tensor)
    with pytest.raises(glmvis.InputError, match="NumPy cannot read"):
        gpu.encode(torch.zeros((28, 28, 3), dtype=torch.uint8, device="cuda"))


def test_results_outlive_their_encoder(weights, expected):
    with glmvis.Encoder(weights, "cuda") as encoder:
        on_host, on_card = encoder.encode(IMAGES[0]), encoder.encode(IMAGES[1], on_device=True)
    assert same(on_host.embedding, expected[0])
    assert same(torch.from_dlpack(on_card.embedding).cpu(), expected[1])


def test_two_encoders_run_beside_pytorch(gpu, weights, expected):
    def encode(encoder):
        return all(
            same(result.embedding, expected[i % len(IMAGES)]) for i, result in enumerate(encoder.map(IMAGES * 100))
        )

    matrix = torch.randint(-3, 4, (2048, 2048)).float()
    product = (matrix @ matrix).cuda()  # exact, in any order
    matrix = matrix.cuda()
    with glmvis.Encoder(weights, "cuda") as second, ThreadPoolExecutor(2) as threads:
        runs = [threads.submit(encode, encoder) for encoder in (gpu, second)]
        while not all(run.done() for run in runs):
            assert torch.equal(matrix @ matrix, product)
    assert [run.result() for run in runs] == [True, True]


def test_a_program_may_end_with_tensors_alive_and_work_under_way(start_script):
    script = start_script("""
        import itertools, torch
        results = glmvis.Encoder(device="cuda").map(itertools.repeat(np.zeros((448, 448, 3), np.uint8)), on_device=True)
        kept = torch.from_dlpack(next(results).embedding)
    """)
    assert script.communicate(timeout=60) == ("", "")
    assert script.returncode == 0
