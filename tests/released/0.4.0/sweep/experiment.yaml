procedure: protocol
labels: category
skip_bad: false
scene: tabletop
views: 6
agent:
- knn
features:
- size
orderings: 1
seed:
- 1
- 2
provenance:
  format: 1
  versions:
    orec-sim: 0.4.0
    numpy: 2.5.5
    numba: 0.68.1
    ray: 2.61.0
    pybullet: 3.2.7
    open3d: 0.20.0
    timm: 1.1.0
    openvino: 2026.5.1
  study: sweep
  code: ''
  scene: ''
  configurations: {}
  networks: {}
  defaults: {}
  swept: []
  parts:
    seed-1:
      seed: 1
    seed-2:
      seed: 2
