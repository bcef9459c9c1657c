"""The kernels of one context. Each is built once, and those of one job are built together."""

import contextlib
import functools
import itertools
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from clfuse.core.errors import BuildError
from clfuse.core.progress import counting
from clfuse.ir.names import identifier
from clfuse.runtime import devices, general
from clfuse.runtime.job import Call

# The bound keeps a long session of distinct kernels within the system's limit on mappings.
MOST_KEPT = 4096
# PoCL reads the whole program again for each kernel's first launch.
_MOST_TOGETHER = 32
MANY = 16  # new kernels, which take some seconds to build

# Drivers name the source file as they please, and PoCL puts "error:" before the place.
_ERROR = re.compile(
    r"^(?=.*error)(?:.*?error: )??[^\n]*?:(\d+):(\d+)(?: <[^>]*>)?: (?:fatal )?(?:error: )?(.*)$",
    re.M,
)
# A string, a comment, or a word that is neither a member nor a function.
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|//.*|(?<![\w.])[A-Za-z]\w*\b(?!\()')


def explain_build_log(source: str, log: str) -> str:
    """The first few errors, each with its line and a caret."""
    lines, found = source.splitlines(), []
    for number, column, message in dict.fromkeys(_ERROR.findall(log)):
        if 0 < int(number) <= len(lines):
            text = lines[int(number) - 1]
            indent = re.sub(r"[^\t]", " ", text.encode()[: int(column) - 1].decode(errors="ignore"))
            found.append(f"line {number}: {message}\n    {text}\n    {indent}^")
    return "The kernel does not build.\n" + ("\n".join(found[:5]) or log.strip())


@functools.lru_cache(MOST_KEPT)
def _anonymous(source: str, name: str, arguments: tuple[str, ...]) -> str:
    """Printed source without its comments, its name, and the names that come from its tensors.

    Two layers of a network that have the same sizes differ only in those.
    """
    stems, numbers = tuple(f"{each}_" for each in arguments), dict[str, int]()

    def blank(match: re.Match[str]) -> str:
        word = match[0]
        if f"{word}_".startswith(stems) and identifier(word) == word:
            return f"${numbers.setdefault(word, len(numbers))}"
        return "" if word.startswith("//") else word

    return _TOKEN.sub(blank, source.replace(f"__kernel void {name}(", "__kernel void ("))


def _text_of(call: Call) -> str:
    return _anonymous(call.source, call.name, tuple(a.name for a in call.arguments))


def _key(call: Call) -> Hashable:
    return (
        (call.source, call.name, call.options) if call.is_text else (_text_of(call), call.options)
    )


class Built(NamedTuple):
    # Once this is released, Intel's CPU driver refuses the kernel's own handle.
    program: cl.Program
    kernel: cl.Kernel
    numbers: tuple[np.generic, ...] = ()  # what a general kernel takes after the call's arguments


def distinct(calls: Iterable[Call]) -> dict[Hashable, Call]:
    """One call for each build that these need."""
    return {_key(call): call for call in calls if 0 not in call.global_size}


class Builds:
    def __init__(self, device: cl.Device, context: cl.Context) -> None:
        self._device, self._context = device, context
        self._kernels: OrderedDict[Hashable, Built] = OrderedDict()
        self._unstarted: set[Hashable] = set()
        self._lock = threading.Lock()

    def _keep(self, key: Hashable, built: Built) -> Built:
        with self._lock:
            self._kernels[key] = built
            self._kernels.move_to_end(key)
            if len(self._kernels) > MOST_KEPT:
                self._kernels.popitem(last=False)
        return built

    def kernel(self, call: Call) -> Built:
        key = _key(call)
        built = self._kernels.get(key) or self.alone(call.source, call.name, call.options)
        return self._keep(key, built)

    def alone(self, source: str, name: str, options: tuple[str, ...]) -> Built:
        try:
            program = devices.build(self._context, self._device, source, options)
        except cl.Error as error:
            failure = BuildError(explain_build_log(source, str(error)))
            places = dict.fromkeys(_ERROR.findall(str(error)))
            failure.places = tuple((int(line), int(column), text) for line, column, text in places)
            raise failure from None
        names = [found for found in program.kernel_names.split(";") if found]
        if name not in names and len(names) != 1:
            raise BuildError(
                f"The source must define the kernel {name}, but has {names or 'none'}."
            )
        return Built(program, cl.Kernel(program, name if name in names else names[0]))

    def _together(self, part: list[tuple[Hashable, Call]]) -> None:
        source = "#line 1\n".join(
            call.source + "".join(f"#undef {name}\n" for name in call.macros or ())
            for _, call in part
        )
        with contextlib.suppress(cl.Error):  # Built alone, the one at fault explains itself.
            program = devices.build(self._context, self._device, source, ())
            for key, call in part:
                self._keep(key, Built(program, cl.Kernel(program, call.name)))

    def _in_general(self, new: list[tuple[Hashable, Call]]) -> Iterator[int]:
        """Build as one those that differ only in numbers, and yield how many each build serves."""
        texts = [_text_of(call) for _, call in new]
        for each in general.generalised(texts, [len(call.arguments) for _, call in new]):
            with contextlib.suppress(BuildError):  # The compiler needs one of the numbers.
                built = self.alone(each.source, general.NAME, ())
                for place, numbers in each.numbers.items():
                    self._keep(new[place][0], built._replace(numbers=numbers))
                yield len(each.numbers)

    def alike(self, calls: Sequence[Call]) -> None:
        """Build as one the printed kernels that are new and differ only in numbers."""
        list(self._in_general([x for x in distinct(calls).items() if x[0] not in self._kernels]))

    def together(self, calls: Sequence[Call]) -> None:
        """Build the printed kernels that are new, several in one program.

        Most of a small kernel's build goes on the driver's own headers and library.
        """
        plain = distinct(call for call in calls if call.macros is not None)
        new = [each for each in plain.items() if each[0] not in self._kernels]
        # Text runs in a child process, where what is printed counts as the kernel's.
        is_long = len(new) >= MANY and not any(call.is_text for call in calls)
        self._unstarted.update(key for key, _ in new if is_long)
        with counting(len(new), "Building kernels", is_long) as show:
            show(0)
            for done in itertools.accumulate(self._in_general(new) if len(new) >= MANY else ()):
                show(done)
            rest = [each for each in new if each[0] not in self._kernels]
            for start in range(0, len(rest) - 1, _MOST_TOGETHER):
                self._together(part := rest[start : start + _MOST_TOGETHER])
                show(len(new) - len(rest) + start + len(part))

    @contextlib.contextmanager
    def starting(
        self, queue: cl.CommandQueue, calls: Iterable[Call]
    ) -> Iterator[Callable[[Call], None]]:
        """Gives a function to call after each launch. It waits for the first of a long build's.

        A driver may do half of a build at the first launch, and no wait can be interrupted.
        """
        own = self._unstarted.intersection(map(_key, calls)) if self._unstarted else set()
        total = len(own)
        with counting(total, "Starting kernels", total > 0) as show:

            def launched(call: Call) -> None:
                if own and (key := _key(call)) in own:
                    queue.finish()
                    own.remove(key)
                    self._unstarted.discard(key)
                    show(total - len(own))

            yield launched
