procedure: navigation
scene: building
agent:
- learning
teacher:
- operator:buildings=2,test_buildings=1,single_buildings=0,examples=3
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
  study: navigation
  code: 7682b7bc319e2dd53fadb9dae2ed1408
  scene: f86821eac807e0b6542519e07babe717
  configurations:
    learning: c97eaf6ff6a16f39de8c3c58073983c3
  networks: {}
  defaults: {}
  swept: []
