# ModelNet40 without training a network: all training shapes, then a quiz. It needs --data.
teacher: benchmark
orderings: 1
