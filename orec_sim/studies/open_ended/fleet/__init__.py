"""Fleets: robots that learn at the same time, and exchange messages by their sharing policies."""
