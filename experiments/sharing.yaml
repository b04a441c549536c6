# What a byte buys: eight robots that share all views, only surprising ones, or prototypes.
robots: 8
sharing: [none, everything, corrections, surprises, prototypes, ask-peers]
latency: 20
views: 60
orderings: 2
