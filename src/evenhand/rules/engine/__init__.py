"""Code that rules share: their input, each member's top N, and the greedy selection loop."""
