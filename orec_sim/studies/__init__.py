"""The kinds of study, and the one skeleton that carries them out."""
