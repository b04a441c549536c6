# Room for a better method. Each object has a neighbour, both are cut from the table as a real
# robot must do it, and the last quiz is on objects that were never shown.
scene: {name: clutter, others: 1, segmentation: table, instances: 30}
views: 400
split: instance
teacher: {name: simulated, views: 20, threshold: 0.6}
orderings: 5
