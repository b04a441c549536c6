agent_seconds: 4.656
descriptions: 30
feature_seconds: 0.021
scene_seconds: 20.833
views: 30
waiting_seconds: 22.07
