# Eight robots, each with its own teacher: alone, and sharing what they are taught.
robots: 8
sharing: [none, corrections, everything]
topology: everyone
latency: 20
orderings: 5
