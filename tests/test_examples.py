"""The examples run, on small inputs."""

import numpy as np
import pytest
from PIL import Image

import clfuse as cf
from benchmarks.network import live_bytes
from examples import resnet18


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
