procedure: protocol
labels: category
skip_bad: false
scene: tabletop
views: 1
agent:
- knn
features:
- size
distance:
- chiSquared
k:
- 1
split: view
orderings: 10
folds: 10
seed: 0
provenance:
  format: 1
  study: teach
  versions:
    orec-sim: 0.1.0
    numpy: 2.4.6
    numba: 0.68.1
    ray: 2.61.0
    pybullet: 3.2.7
    open3d: 0.20.0
    timm: 1.0.32
    openvino: 2026.5.1
  scene: ''
  configurations:
    knn_size_chiSquared_k1: 02f56f53ceb27a3deb2af01ff6ee035c
  networks: {}
