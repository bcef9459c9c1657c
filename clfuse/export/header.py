"""A manifest as C tables, so that the host needs no JSON parser. host.c declares their types."""

from collections.abc import Iterable

import numpy as np

from clfuse.export.manifest import Json

_KINDS = {"f": "FLOATING", "i": "SIGNED", "u": "UNSIGNED", "b": "BOOLEAN"}
_BLANK = "{0}"  # C has no empty arrays, and no empty initialisers.


def _string(text: str) -> str:
    """A C literal that no name can break out of. Two question marks could start a trigraph."""
    spelt = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(spelt)}"'


def _braces(items: Iterable[object]) -> str:
    return "{" + (", ".join(map(str, items)) or "0") + "}"


def _buffer(buffer: Json) -> list[str]:
    dtype = np.dtype(buffer["dtype"])
    file = f", .file = {_string(buffer['file'])}" if "file" in buffer else ""
    return [
        f"{{.name = {_string(buffer['name'])}, .role = {buffer['role'].upper()}, "
        f".kind = {_KINDS[dtype.kind]}, .item_size = {dtype.itemsize}, .size = {buffer['size']},",
        f" .rank = {len(buffer['shape'])}, .shape = {_braces(buffer['shape'])}, "
        f".strides = {_braces(buffer['strides'])}, .offset = {buffer['offset']}{file}}},",
    ]


def _launch(launch: Json, places: dict[str, int], scalars: dict[str, Json]) -> list[str]:
    def argument(entry: Json) -> str:
        if entry["kind"] == "local":
            return f"{{.size = {entry['size']}}}, // {entry['name']}, in local memory"
        if entry["kind"] != "scalar":
            return f"{{.buffer = {places[entry['binds']]}}}, // {entry['name']}"
        scalar = scalars[entry["binds"]]
        value = [f"0x{byte:02x}" for byte in bytes.fromhex(scalar["hex"])]
        return (
            f"{{.size = {len(value)}, .value = (const uint8_t[]){_braces(value)}}}, "
            f"// {entry['name']} = {scalar['text']}"
        )

    return [
        f"{{.kernel = {_string(launch['kernel'])}, .file = {_string(launch['file'])},",
        f" .options = {_string(' '.join(launch['build_options']))}, "
        f".rank = {len(launch['global_size'])}, .global_size = {_braces(launch['global_size'])}, "
        f".local_size = {_braces(launch['local_size'])},",
        f" .argument_count = {len(launch['arguments'])}, .arguments = {{",
        *(f"     {line}" for line in [*map(argument, launch["arguments"])] or [_BLANK]),
        " }},",
    ]


def _test(test: Json, places: dict[str, int]) -> list[str]:
    lines = []
    for name, file in test["inputs"].items():
        lines.append(f"     [{places[name]}].input = {_string(file)},")
    for name, parts in test["outputs"].items():
        lines += [f"     [{places[name]}].{part} = {_string(parts[part])}," for part in parts]
    opening = f"{{.name = {_string(test['name'])}, .vectors = (const Vectors[BUFFER_ROOM]){{"
    return [opening, *(lines or [f"     {_BLANK}"]), " }},"]


def _table(declaration: str, entries: Iterable[list[str]]) -> str:
    body = "".join(f"    {line}\n" for entry in entries for line in entry)
    return f"static const {declaration} = {{\n{body or _BLANK}}};\n"


def header(manifest: Json) -> str:
    buffers, launches, tests = manifest["buffers"], manifest["launches"], manifest["tests"]
    places = {buffer["name"]: place for place, buffer in enumerate(buffers)}
    scalars = {scalar["name"]: scalar for scalar in manifest["scalars"]}
    return "\n".join(
        [
            "// The facts of manifest.json, as tables for host.c. Written by clfuse.\n",
            f"enum {{ BUFFER_COUNT = {len(buffers)}, LAUNCH_COUNT = {len(launches)}, "
            f"TEST_COUNT = {len(tests)} }};\n",
            f"enum {{ BUFFER_ROOM = {len(buffers) or 1} }}; // C has no empty arrays.\n",
            f"static const char FUNCTION[] = {_string(manifest['function'])};\n",
            _table("Buffer BUFFERS[BUFFER_ROOM]", map(_buffer, buffers)),
            _table(
                "Launch LAUNCHES[LAUNCH_COUNT]", (_launch(x, places, scalars) for x in launches)
            ),
            _table("Test TESTS[TEST_COUNT]", (_test(test, places) for test in tests)),
        ]
    )
