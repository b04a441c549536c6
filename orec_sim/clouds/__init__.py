"""Reading, writing and segmenting point clouds."""
