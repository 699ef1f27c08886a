"""Who may move and where to (pure), and the loop that carries a plan out through an `Api` that it is given."""
