# How two agents stand up to a teacher who gives wrong labels and misses mistakes.
agent: [default, knn]
teacher: [simulated, "noisy:wrong=0.05,silent=0.05", "noisy:wrong=0.2,silent=0.2"]
orderings: 5
