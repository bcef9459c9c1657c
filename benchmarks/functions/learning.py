"""Neural networks, written out."""

import numpy as np

from benchmarks.functions.cases import looped, whole


def _weights(rng, *shape):
    return rng.standard_normal(shape, np.float32) / shape[0] ** 0.5


def _softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def _classifier(rng, batch, inputs, hidden, classes):
    shapes = {"W1": (inputs, hidden), "b1": (hidden,), "W2": (hidden, classes), "b2": (classes,)}
    params = {name: _weights(rng, *shape) for name, shape in shapes.items()}
    return params, rng.random((batch, inputs), np.float32), rng.integers(0, classes, batch)


@whole(_classifier, (13, 9, 7, 4), (8192, 784, 256, 10))
def mlp_step(params, X, y, lr=0.1):
    n = X.shape[0]
    hidden = np.maximum(0, X.dot(params["W1"]) + params["b1"])
    probs = _softmax(hidden.dot(params["W2"]) + params["b2"])
    loss = -np.log(probs[np.arange(n), y]).mean()
    dscores = (probs - np.eye(probs.shape[1], dtype=X.dtype)[y]) / n
    dhidden = dscores.dot(params["W2"].T)
    dhidden[hidden <= 0] = 0
    grads = {
        "W1": X.T.dot(dhidden),
        "b1": dhidden.sum(0),
        "W2": hidden.T.dot(dscores),
        "b2": dscores.sum(0),
    }
    for name, grad in grads.items():
        params[name] -= lr * grad
    return loss


def _moments(rng, *shape):
    return *([rng.random(shape, np.float32), rng.random(shape[1], np.float32)] for _ in range(4)), 3


@whole(_moments, (7, 10), (2500, 2500))
def adam(params, grads, ms, vs, t, lr=1e-3, beta1=0.9, beta2=0.999):
    for p, g, m, v in zip(params, grads, ms, vs, strict=True):
        m *= beta1
        m += (1 - beta1) * g
        v[:] = beta2 * v + (1 - beta2) * np.square(g)
        p -= lr * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + 1e-8)


def _filters(rng, n, size, channels, filters):
    return rng.random((n, size, size, channels), np.float32), _weights(rng, 3, 3, channels, filters)


@looped(_filters, (2, 6, 3, 5), (16, 30, 16, 32))
def conv_by_pixels(x, w):
    k = w.shape[0]
    out = np.empty(
        (x.shape[0], x.shape[1] - k + 1, x.shape[2] - k + 1, w.shape[3]), dtype=np.float32
    )
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            out[:, i, j, :] = np.sum(
                x[:, i : i + k, j : j + k, :, np.newaxis] * w[np.newaxis], axis=(1, 2, 3)
            )
    return out


@whole(_filters, (2, 6, 3, 5), (32, 56, 32, 64))
def conv_by_taps(x, w):
    """With a ReLU and a pooling after it."""
    n, height, width, _ = x.shape
    padded = np.zeros((n, height + 2, width + 2, x.shape[3]), x.dtype)
    padded[:, 1:-1, 1:-1] = x
    out = 0
    for i, j in np.ndindex(3, 3):
        out += np.tensordot(padded[:, i : i + height, j : j + width], w[i, j], axes=1)
    return out.clip(min=0).reshape(n, height // 2, 2, width // 2, 2, -1).max(axis=(2, 4))


def _rms_norm(x):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6)


def _block(rng, batch, length, width, heads):
    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    x = rng.standard_normal((batch, length, width), np.float32)
    return x, *(_weights(rng, *shape) for shape in shapes), heads


@whole(_block, (2, 7, 12, 3), (8, 256, 256, 8))
def transformer_block(x, w_qkv, w_out, w_up, w_down, heads):
    B, T, C = x.shape
    q, k, v = (_rms_norm(x) @ w_qkv).reshape(B, T, 3, heads, C // heads).transpose(2, 0, 3, 1, 4)
    scores = q @ k.swapaxes(-1, -2) * (C // heads) ** -0.5
    scores = np.where(np.tril(np.ones((T, T), dtype=bool)), scores, -np.inf)
    x = x + (_softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(B, T, C) @ w_out
    h = _rms_norm(x) @ w_up
    return x + h / (1 + np.exp(-h)) @ w_down


def _sigmoid(z):
    return 1 / (1 + np.exp(-z))


def _sequence(rng, steps, batch, width):
    xs = rng.standard_normal((steps, batch, width), np.float32)
    return xs, _weights(rng, 2 * width, 4 * width), _weights(rng, 4 * width)


@whole(_sequence, (3, 5, 6), (50, 256, 128))
def lstm(xs, W, b):
    h = c = np.zeros(xs.shape[1:], xs.dtype)
    outputs = []
    for x in xs:
        i, f, o, g = np.split(np.concatenate((x, h), axis=1) @ W + b, 4, axis=1)
        c = _sigmoid(f) * c + _sigmoid(i) * np.tanh(g)
        h = _sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.array(outputs)
