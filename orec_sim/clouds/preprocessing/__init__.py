"""Validation, outlier removal, segmentation and sensor pose estimation."""
