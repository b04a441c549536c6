procedure: protocol
labels: category
skip_bad: false
scene: tabletop
views: 6
agent:
- knn
features:
- size
distance:
- chiSquared
k:
- 1
teacher:
- simulated
threshold:
- 0.67
split: view
orderings: 1
seed: 2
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
  study: run
  code: 92282de4450b5bba8f11493429fdefbf
  scene: 04c25febba05597d58a7e3992edf4489
  configurations:
    knn_size_chiSquared_k1_t0.67: e459789649112ef550cce4a6031c970f
  networks: {}
  defaults: {}
  swept: []
