"""Item metadata: titles, external ids, search and conditions."""
