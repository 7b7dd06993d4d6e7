"""Calls a pure function in another process, with limits on its time, its memory and its result.

A thread cannot be stopped, and one `10 ** n` or one pattern can hold the interpreter for hours.
"""
