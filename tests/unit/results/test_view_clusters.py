"""Grouping of stored views by physical object."""

from orec_sim.results.units import ClusterIndex


def test_released_results_cluster_by_name_and_fingerprint(tmp_path):
    (tmp_path / "fingerprints.csv").write_text("view,fingerprint\nmug/mug_a/1,f\nmug/mug_b/1,f\n")
    names = ["mug/mug_1_1_1", "mug/mug_1_2_7", "mug/mug_10_1_1", "mug/mug_a/1", "mug/mug_b/1"]
    clusters, unit = ClusterIndex().find_clusters(tmp_path, [(name, "mug") for name in names])
    assert (clusters.tolist(), unit) == ([0, 0, 1, 2, 2], "object")
