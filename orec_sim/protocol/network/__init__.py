"""The simulated network between robots: its graph, its links and the encoding of payloads."""
