procedure: cascade
scene: clutter:others=1
views: 100000
agent:
- cascade:kernel=linear,vectors=pca
teacher:
- operator:positives=2,stages=1,frames=2,test_frames=1
orderings: 1
seed: 0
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
  study: cascade
  code: ca2de051aa3c6ebc622668a69d3d67b1
  scene: 227b1d46175655d3bdf566ff3ca7f996
  configurations:
    cascade: e97332af5fbb1a786c3043c1bd5cbc6b
  networks: {}
  defaults: {}
  swept: []
