# Ten orderings of 51 household categories, seen by a robot arm: the default agent, and the course's.
scene: tabletop
agent:
  - {name: default, label: Default agent}
  - {name: knn, label: Course k-NN}
views: 200
orderings: 10
