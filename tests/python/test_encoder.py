"""An encoder's results, errors and life, and its conduct in a process."""

import gc
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import SAMPLE, noise, same

import glmvis


@pytest.mark.parametrize(
    ("options", "flags", "shape"),
    [
        ({}, [], (15, 4096)),
        ({"pool": "mean", "normalize": True}, ["--pool", "mean", "--normalize"], (1, 4096)),
        ({"dtype": "f16", "pool": None, "normalize": False}, ["--dtype", "f16"], (15, 4096)),
        ({"stage": "block:0"}, ["--stage", "block:0"], (60, 1024)),
    ],
)
def test_values_are_the_command_lines(encoder, command, options, flags, shape):
    command(SAMPLE, "--max-tokens", "16", "-o", "out.npy", *flags)
    result = encoder.encode(SAMPLE, max_tokens=16, **options)
    assert same(result.embedding, np.load("out.npy"))
    assert result.embedding.shape == shape
    assert (result.grid_thw, result.width, result.height) == ((1, 6, 10), 600, 400)
    assert (result.times, result.error) == (None, None)


def test_it_describes_itself_and_warns_of_stand_ins(weights):
    with pytest.warns(UserWarning, match="stand-in weights"), glmvis.Encoder(weights, "cpu", threads=1) as encoder:
        info = encoder.info
    assert (info.model, info.stand_in, info.backend, info.precision) == (str(weights), True, "cpu", "exact")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_token": 5}, "did you mean max_tokens"),
        ({"max_tokens": 0}, "whole number"),
        ({"pool": "max"}, "expected mean"),
        ({"stage": "block:5"}, "blocks 0 to 0"),
        ({"stage": "embed\0"}, "NUL"),
        ({"in_parts": True}, "no option in_parts"),
    ],
)
def test_a_wrong_option_is_named(encoder, options, message):
    with pytest.raises(glmvis.RequestError, match=message):
        encoder.encode(SAMPLE, **options)
    with pytest.raises(glmvis.RequestError, match=message):
        list(encoder.map([SAMPLE], **options))


def test_opening_fails_by_kind(weights, tmp_path):
    with pytest.raises(glmvis.WeightsError, match="absent"):
        glmvis.Encoder(tmp_path / "absent", "cpu")
    with pytest.raises(glmvis.DeviceError):
        glmvis.Encoder(weights, "cuda:99")
    with pytest.raises(glmvis.RequestError, match="expected auto"):
        glmvis.Encoder(weights, "tpu")


def test_a_result_outlives_its_encoder(encoder, weights):
    with glmvis.Encoder(weights, "cpu") as second:
        rows = second.encode(noise(56, 56, 3)).embedding[1:]
    with pytest.raises(glmvis.RequestError, match="closed"):
        second.encode(SAMPLE)
    second.close()
    del second
    gc.collect()
    assert same(rows, encoder.encode(noise(56, 56, 3)).embedding[1:])
    assert rows.flags.writeable


def test_results_can_be_pickled_and_encoders_cannot(encoder):
    good, bad = encoder.map([noise(28, 28, 3), b"text"], min_tokens=1)
    assert same(pickle.loads(pickle.dumps(good)).embedding, good.embedding)
    assert str(pickle.loads(pickle.dumps(bad)).error) == str(bad.error)
    with pytest.raises(TypeError, match="open one in the process"):
        pickle.dumps(encoder)


def test_dlpack_lends_the_same_memory_and_keeps_it(encoder):
    expected = encoder.encode(noise(56, 56, 3)).embedding
    tensor = encoder.encode(noise(56, 56, 3), on_device=True).embedding
    assert (tensor.shape, tensor.dtype, tensor.device) == (expected.shape, "f32", "cpu")
    tensor.__dlpack__()  # nobody takes this one
    taken = np.from_dlpack(tensor)
    assert np.shares_memory(taken, np.asarray(tensor))
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(2, 0))
    del tensor
    encoder.encode(noise(56, 56, 3, seed=1))
    assert same(taken, expected)


def test_bf16_widens_for_numpy(encoder, command):
    command(SAMPLE, "--max-tokens", "16", "--dtype", "bf16", "-o", "out.raw")
    widened = np.asarray(encoder.encode(SAMPLE, max_tokens=16, dtype="bf16").embedding)
    assert widened.dtype == np.float32
    assert same(widened.view(np.uint32).ravel(), np.fromfile("out.raw", np.uint16).astype(np.uint32) << 16)


def test_threads_get_their_own_results(encoder):
    images = [noise(28, 56, 3, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda image: encoder.encode(image, min_tokens=1), images))
    for image, result in zip(images, found, strict=True):
        assert same(result.embedding, encoder.encode(image, min_tokens=1).embedding)


def test_closing_ends_a_wait_which_holds_no_gil(weights):
    encoder = glmvis.Encoder(weights, "cpu", threads=1)
    threading.Timer(0.3, encoder.close).start()
    with pytest.raises(glmvis.CancelledError):
        encoder.encode(noise(2400, 2400, 3))


def test_ctrl_c_is_answered_and_the_encoder_goes_on(start_script):
    script = start_script("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
        encoder = glmvis.Encoder(device="cpu", threads=1)
        try:
            print("waiting")
            encoder.encode(np.zeros((2000, 420, 420, 3), np.uint8))  # many minutes of work
        except KeyboardInterrupt:
            print(encoder.encode(np.zeros((28, 28, 3), np.uint8)).embedding.shape)
    """)
    assert script.stdout.readline() == "waiting\n"
    threading.Timer(0.5, script.send_signal, [signal.SIGINT]).start()
    assert script.communicate(timeout=60) == ("(16, 4096)\n", "")


def test_a_program_may_end_with_work_under_way(start_script):
    script = start_script("""
        import itertools
        encoder = glmvis.Encoder(device="cpu")
        results = encoder.map(itertools.repeat(np.zeros((56, 56, 3), np.uint8)))
        kept = next(results)
    """)
    assert script.communicate(timeout=60) == ("", "")
    assert script.returncode == 0


def test_a_forked_child_gets_an_error_and_may_open_its_own(start_script):
    script = start_script("""
        import os
        encoder, image = glmvis.Encoder(device="cpu"), np.full((56, 56, 3), 7, np.uint8)
        before = encoder.encode(image).embedding
        if os.fork() == 0:
            try:
                encoder.encode(image)
            except glmvis.RequestError as error:
                print("after fork" in str(error))
            print(np.array_equal(glmvis.Encoder(device="cpu").encode(image).embedding, before))
        else:
            print(os.wait()[1], np.array_equal(encoder.encode(image).embedding, before))
    """)
    assert script.communicate(timeout=60) == ("True\nTrue\n0 True\n", "")


def test_closing_leaves_no_descriptor(encoder, weights):
    before = os.listdir("/proc/self/fd")
    glmvis.Encoder(weights, "cpu").encode(SAMPLE, max_tokens=1)
    assert os.listdir("/proc/self/fd") == before
