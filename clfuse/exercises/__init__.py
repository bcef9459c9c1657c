"""Exercises that check themselves, ours and a teacher's own, and excerpts of a program's source."""

from clfuse.exercises.feedback import Verdict
from clfuse.exercises.kernels import OpenCLKernel, WriterKernel
from clfuse.exercises.number import Number
from clfuse.exercises.registry import attempt, define
from clfuse.exercises.source import excerpt

__all__ = ["Number", "OpenCLKernel", "Verdict", "WriterKernel", "attempt", "define", "excerpt"]
