"""`map` is lazy, keeps the order, and loses nothing."""

import itertools

import numpy as np
import pytest
from conftest import SAMPLE, noise, same

import glmvis
from glmvis import _encoder

QUICK = {"stage": "embed", "min_tokens": 1}


def test_results_keep_the_order_and_errors_their_place(encoder):
    sources = [noise(28 * (1 + seed % 3), 56, 3, seed=seed) for seed in range(9)]
    sources[2], sources[5], sources[8] = b"not an image", None, "absent.png"
    for source, result in zip(sources, encoder.map(sources, min_tokens=1), strict=True):
        if isinstance(source, np.ndarray):
            assert result.error is None
            assert same(result.embedding, encoder.encode(source, min_tokens=1).embedding)
            continue
        with pytest.raises(glmvis.InputError) as raised:
            encoder.encode(source)
        assert (type(result.error), str(result.error)) == (type(raised.value), str(raised.value))
        with pytest.raises(glmvis.InputError):
            _ = result.embedding


@pytest.mark.parametrize(("limit", "value"), [("WINDOW_INPUTS", 5), ("WINDOW_BYTES", 5 * 112 * 112 * 3)])
def test_it_reads_no_further_than_its_window(encoder, monkeypatch, limit, value):
    monkeypatch.setattr(_encoder, limit, value)
    read = []
    results = encoder.map(read.append(image) or image for image in itertools.repeat(noise(112, 112, 3)))
    assert not read
    ahead = [len(read) - taken for taken, _ in enumerate(itertools.islice(results, 8))]
    assert 1 < max(ahead) <= 5


def test_a_slow_source_does_not_have_to_fill_the_window(encoder):
    read = []

    def slowly():
        while True:
            encoder.encode(noise(28, 28, 3), **QUICK)  # as long as the input before it takes
            read.append(1)
            yield noise(28, 28, 3)

    next(encoder.map(slowly(), **QUICK))
    assert len(read) < 100


def test_a_source_may_reuse_its_buffer(encoder):
    def frames():
        buffer = np.empty((56, 56, 3), np.uint8)
        for seed in range(40):
            buffer[:] = noise(56, 56, 3, seed=seed)
            yield buffer

    for frame, result in zip(frames(), list(encoder.map(frames(), **QUICK)), strict=True):
        assert same(result.embedding, encoder.encode(frame, **QUICK).embedding)


def test_the_sources_exception_follows_the_earlier_results(encoder):
    results = encoder.map((noise(28, 28, 3, seed=6 // count) for count in (3, 2, 1, 0, 1)), **QUICK)
    assert [next(results).error for _ in range(3)] == [None] * 3
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_one_input_is_refused_and_none_is_fine(encoder):
    with pytest.raises(TypeError, match="`encode` takes one"):
        encoder.map(str(SAMPLE))
    assert list(encoder.map([])) == []
