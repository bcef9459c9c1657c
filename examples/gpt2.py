"""GPT-2 in plain NumPy, under `cf.jit`: `python examples/gpt2.py ["a prompt"]`.

The weights are `openai-community/gpt2`, which takes `pip install huggingface_hub safetensors
"tokenizers>=1"`. NumPy runs the same functions beside it, and the two must agree.
"""

import argparse
import time

import numpy as np

import clfuse as cf

MODEL = "openai-community/gpt2"
HEAD_WIDTH = 64


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def layer_norm(x, weight, bias, eps=1e-5):
    mean, variance = np.mean(x, axis=-1, keepdims=True), np.var(x, axis=-1, keepdims=True)
    return weight * (x - mean) / np.sqrt(variance + eps) + bias


def linear(x, weight, bias):
    return x @ weight + bias


def attention(x, c_attn, c_proj):
    mask = (1 - np.tri(len(x), dtype=x.dtype)) * -1e10
    heads = x.shape[-1] // HEAD_WIDTH
    qs, ks, vs = (np.split(a, heads, axis=-1) for a in np.split(linear(x, **c_attn), 3, axis=-1))
    out = [
        softmax(q @ k.T / HEAD_WIDTH**0.5 + mask) @ v for q, k, v in zip(qs, ks, vs, strict=True)
    ]
    return linear(np.hstack(out), **c_proj)


def block(x, ln_1, attn, ln_2, mlp):
    x = x + attention(layer_norm(x, **ln_1), **attn)
    return x + linear(gelu(linear(layer_norm(x, **ln_2), **mlp["c_fc"])), **mlp["c_proj"])


def gpt2(ids, last, wte, wpe, h, ln_f):
    """The logits of the token that follows `ids[last]`."""
    x = wte["weight"][ids] + wpe["weight"][range(len(ids))]
    for params in h.values():
        x = block(x, **params)
    return layer_norm(x[last], **ln_f) @ wte["weight"].T


def generate(model, params, prompt, count):
    """Each greedy token, with its logits.

    A new length would be a new program, and so would a new int. So `ids` has room for all the
    tokens from the start, where the mask hides those to come, and `last` is an array.
    """
    ids = np.array([*prompt, *[0] * count])
    for last in range(len(prompt) - 1, len(ids) - 1):
        logits = model(ids, np.array(last), **params)
        ids[last + 1] = np.argmax(logits)
        yield int(ids[last + 1]), logits


def nested(weights):
    """From names such as "h.0.mlp.c_fc.weight" to dicts of dicts, with the blocks in order."""
    params = {}
    for name, array in weights.items():
        *path, leaf = name.split(".")
        if path[-1] != "attn":  # There the file has a mask.
            place = params
            for key in path:
                place = place.setdefault(key, {})
            place[leaf] = array
    return params | {"h": dict(sorted(params["h"].items(), key=lambda item: int(item[0])))}


def random_weights(blocks, heads, tokens, positions):
    """Seeded weights with the file's names."""
    rng, width = np.random.default_rng(0), heads * HEAD_WIDTH
    shapes = {"wte.weight": (tokens, width), "wpe.weight": (positions, width)}
    layers = {"ln_f": (width,)}
    for n in range(blocks):
        layers |= {f"h.{n}.ln_1": (width,), f"h.{n}.ln_2": (width,)}
        layers |= {f"h.{n}.attn.c_attn": (width, 3 * width), f"h.{n}.attn.c_proj": (width, width)}
        layers |= {f"h.{n}.mlp.c_fc": (width, 4 * width), f"h.{n}.mlp.c_proj": (4 * width, width)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {name: 0.2 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def main():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The quickest way to learn how a GPU works is")
    parser.add_argument("--tokens", type=int, default=20, help="how many to add")
    arguments = parser.parse_args()
    params = nested(load_file(hf_hub_download(MODEL, "model.safetensors")))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    prompt, room = tokenizer.encode(arguments.prompt).ids, len(params["wpe"]["weight"])
    if not prompt or not 0 < arguments.tokens <= room - len(prompt):
        parser.error(f"it takes a prompt and at least one more token, and {room} tokens in all")

    jitted, runs = cf.jit(gpt2), {}
    start = time.perf_counter()
    next(generate(jitted, params, prompt, arguments.tokens))
    print(f"The first token, with its builds, took {time.perf_counter() - start:.1f} s")
    for name, model in {"clfuse": jitted, "NumPy": gpt2}.items():
        start = time.perf_counter()
        tokens, logits = zip(*generate(model, params, prompt, arguments.tokens), strict=True)
        each, runs[name] = (time.perf_counter() - start) / len(tokens), (tokens, np.array(logits))
        print(f"{name:>6}, {each * 1e3:.0f} ms a token: {tokenizer.decode([*prompt, *tokens])!r}")

    (tokens, logits), (expected_tokens, expected) = runs.values()
    error, largest = abs(logits - expected).max(), abs(expected).max()
    print(f"Logits of up to {largest:.0f} are within {error:.1g} of NumPy's.")
    if tokens != expected_tokens:
        raise SystemExit("The tokens differ from NumPy's.")


if __name__ == "__main__":
    main()
