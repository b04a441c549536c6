# The teacher labels only on request. Asking when unsure, against asking as often at random.
teacher: {name: on-request, budget: 200}
agent:
  - {name: default, label: When unsure}
  - {name: default, request: random, label: At random}
views: 60
orderings: 5
