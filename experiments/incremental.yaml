# Few-shot class-incremental learning: five new categories at a time, with five views of each.
teacher: {name: incremental, ways: 5, shots: 5}
agent: [default, knn, slda]
views: 50
