# A quarter of the categories are never taught. Does an agent's confidence give them away?
teacher: {name: open-set, untaught: 0.25, shots: 20}
agent: [default, knn]
views: 50
