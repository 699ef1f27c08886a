"""Fuzzing for the parsers that we wrote. The tests run the same targets briefly, without atheris."""
