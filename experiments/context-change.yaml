# The robot is moved, untold, to a place with other objects. What does it learn, and retain?
agent: [default, knn]
teacher: context-change
