procedure: cascade
labels: category
skip_bad: false
scene: clutter:others=1
agent:
- cascade:kernel=linear,vectors=pca
teacher:
- operator:positives=2,stages=1,frames=2,test_frames=1
split: view
orderings: 1
folds: 10
seed: 0
provenance:
  format: 1
  study: cascade
  versions:
    orec-sim: 0.1.0
    numpy: 2.4.6
    numba: 0.68.1
    ray: 2.61.0
    pybullet: 3.2.7
    open3d: 0.20.0
    timm: 1.0.32
    openvino: 2026.5.1
  scene: 13ff936e0fb875160223a1cbde484d6a
  configurations:
    cascade: 479dc450a3745ede4a4c6f9438a90f08
  networks: {}
