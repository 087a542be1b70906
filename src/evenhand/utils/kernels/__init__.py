"""How a kernel runs: compiled by numba, or interpreted while its inputs are small."""
