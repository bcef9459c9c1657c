"""Image filters, on photographs' bytes and on floats."""

import numpy as np

from benchmarks.functions.cases import whole


def _bytes(rng, *shape):
    return (rng.integers(0, 256, shape, np.uint8),)


def _floats(rng, *shape):
    return (rng.random(shape, np.float32),)


@whole(_bytes, (13, 18), (2000, 2500))
def sobel(image):
    p = np.pad(image.astype(np.float32), 1, mode="edge")
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    magnitude = np.hypot(gx, gy)
    magnitude *= 255.0 / magnitude.max()
    return magnitude, np.arctan2(gy, gx)


@whole(_floats, (11, 14, 3), (900, 1200, 3))
def gaussian_blur(image, sigma=1.2):
    radius = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    taps /= taps.sum()
    h, w = image.shape[:2]
    padded = np.pad(image, ((radius, radius), (radius, radius), (0, 0)), mode="reflect")
    rows = np.zeros((h, w + 2 * radius, 3), image.dtype)
    for i, tap in enumerate(taps):
        rows += tap * padded[i : i + h]
    out = np.zeros_like(image)
    for j, tap in enumerate(taps):
        out += tap * rows[:, j : j + w]
    return out


@whole(_bytes, (12, 17), (2000, 2000))
def box_blur(image, r=3):
    """From a table of summed areas."""
    n = 2 * r + 1
    table = np.pad(image, ((r + 1, r), (r + 1, r))).astype(np.int64).cumsum(0).cumsum(1)
    total = table[n:, n:] - table[:-n, n:] - table[n:, :-n] + table[:-n, :-n]
    return (total // n**2).astype(np.uint8)


@whole(lambda rng, r, *shape: (rng.random(shape, np.float32), r), (1, 10, 13), (2, 1000, 1200))
def bilateral(image, radius, sigma_space=2.0, sigma_value=0.1):
    total, weights = np.zeros_like(image), np.zeros_like(image)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = np.roll(image, [dy, dx], axis=[0, 1])
            w = np.exp(
                -(dx**2 + dy**2) / (2 * sigma_space**2)
                - (shifted - image) ** 2 / (2 * sigma_value**2)
            )
            total += w * shifted
            weights += w
    return total / weights


@whole(_bytes, (9, 14, 3), (1500, 2000, 3))
def rgb_to_ycbcr(rgb):
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    y = 0.299 * r + 0.587 * g + 0.114 * b
    cb = 128 + 0.564 * (b - y)
    cr = 128 + 0.713 * (r - y)
    return np.clip(np.stack([y, cb, cr], axis=-1).round(), 0, 255).astype(np.uint8)


@whole(_bytes, (9, 14, 3), (3000, 4000, 3))
def gamma_table(image, gamma=2.2):
    table = (255 * (np.arange(256) / 255) ** (1 / gamma) + 0.5).astype("uint8")
    return table[image]


@whole(lambda rng, *shape: (rng.random(shape), 1.5), (7, 10), (1000, 1200))
def bilinear_resize(image, scale):
    h, w = image.shape
    y = np.linspace(0, h - 1, int(h * scale))
    x = np.linspace(0, w - 1, int(w * scale))
    y0, x0 = np.floor(y).astype(int), np.floor(x).astype(int)
    y1, x1 = np.minimum(y0 + 1, h - 1), np.minimum(x0 + 1, w - 1)
    fy, fx = (y - y0)[:, None], x - x0
    top = image[y0][:, x0] * (1 - fx) + image[y0][:, x1] * fx
    bottom = image[y1[:, None], x0] * (1 - fx) + image[y1[:, None], x1] * fx
    return top * (1 - fy) + bottom * fy


def _window_sum(a):
    windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3))
    return windows.sum(axis=(-2, -1))


@whole(_floats, (12, 15), (700, 900))
def harris_corners(image, k=0.04):
    iy, ix = np.gradient(image)
    sxx, sxy, syy = _window_sum(ix * ix), _window_sum(ix * iy), _window_sum(iy * iy)
    return sxx * syy - sxy**2 - k * (sxx + syy) ** 2
