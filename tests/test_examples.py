"""The examples run, on small inputs."""

import numpy as np
import pytest
from PIL import Image

import clfuse as cf
from benchmarks.jit import builds_of
from benchmarks.network import live_bytes
from examples import gpt2, resnet18


def test_a_narrow_resnet_gives_numpys_logits(tmp_path):
    np.savez(tmp_path / "narrow.npz", **resnet18.random_weights((4, 4, 4, 4), classes=5))
    fn = resnet18.network(resnet18.load_weights(tmp_path / "narrow.npz"))
    images = np.random.default_rng(1).standard_normal((1, 13, 10, 3), np.float32)
    logits = cf.fuse(fn, images)(images)
    assert logits.shape == (1, 5) and logits.dtype == np.float32
    np.testing.assert_allclose(logits, fn(images.astype(float)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 224, 224, 3), (32, 224, 224, 3), (3, 97, 131, 3)])
def test_the_resnets_temporaries_take_little_more_than_is_live_at_once(shape):
    program = cf.fuse(resnet18.network(resnet18.random_weights()), cf.Spec(shape))
    assert 1 <= program.cost().temporary_bytes / live_bytes(program) <= 1.5


def test_a_photo_becomes_a_normalised_batch_of_one(tmp_path):
    Image.new("L", (300, 240), 255).save(tmp_path / "white.png")
    images = resnet18.load_image(tmp_path / "white.png")
    assert images.shape == (1, 224, 224, 3) and images.dtype == np.float32
    np.testing.assert_allclose(images[0, 0, 0], [2.2489, 2.4286, 2.64], atol=1e-4)


def test_a_small_gpt2_gives_numpys_logits_and_tokens_from_one_program():
    params, plans = gpt2.nested(gpt2.random_weights(2, heads=2, tokens=50, positions=9)), []
    jitted = cf.jit(gpt2.gpt2)

    def model(*args, **named):
        plans.append(jitted.program(*args, **named)._plan)
        return jitted(*args, **named)

    ours, theirs = (list(gpt2.generate(each, params, [7, 3, 41], 5)) for each in (model, gpt2.gpt2))
    assert all(plan is plans[0] for plan in plans)
    for (token, logits), (expected_token, expected) in zip(ours, theirs, strict=True):
        assert token == expected_token and logits.dtype == np.float32
        np.testing.assert_allclose(logits, expected, atol=2e-5)


def test_room_for_the_tokens_to_come_changes_no_logit():
    params = gpt2.nested(gpt2.random_weights(2, heads=1, tokens=50, positions=9))
    _, logits = next(gpt2.generate(gpt2.gpt2, params, [7, 3, 41], 5))
    np.testing.assert_allclose(logits, gpt2.gpt2([7, 3, 41], -1, **params), atol=2e-5)


def test_the_blocks_of_gpt2_share_their_builds():
    def builds(blocks):
        params = gpt2.nested(gpt2.random_weights(blocks, heads=2, tokens=50, positions=9))
        return builds_of(cf.jit(gpt2.gpt2).program(np.arange(9), np.array(8), **params))

    assert builds(12) == builds(6) <= 2 * builds(1)
