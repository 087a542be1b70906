"""Errors, JIT compilation, threads, spec strings and atomic files."""
