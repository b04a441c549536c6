agent_seconds: 0.015
descriptions: 30
feature_seconds: 0.023
scene_seconds: 1.357
views: 30
waiting_seconds: 1.383
