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
  study: teach
  code: fef3e7347302d4b770af1fd527b30be0
  scene: acd4658864e7210c4e53cbef070255f0
  configurations:
    person: 3b34fc497d88417925615a7fad319845
  networks: {}
  defaults: {}
  swept: []
