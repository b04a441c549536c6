"""Cross-validation against scikit-learn and published baselines, and its output files."""

import numpy as np
import pytest
from helpers.data import write_data_set
from sklearn.metrics import balanced_accuracy_score, pairwise
from sklearn.neighbors import KNeighborsClassifier

import orec_sim
from orec_sim import OrecError
from orec_sim.utils.io.csv_files import read_table
from orec_sim.utils.io.yaml_files import read_yaml

pytestmark = pytest.mark.usefixtures("blank_plots")


def test_untied_predictions_match_scikit_learn(external_data):
    data = external_data / "kitchen"
    metrics = {
        "euclidean": pairwise.euclidean_distances,
        "manhattan": pairwise.manhattan_distances,
        "cosine": pairwise.cosine_distances,
        "chiSquared": lambda a, b: np.abs(pairwise.additive_chi2_kernel(a, b)),
    }
    results = orec_sim.crossval(
        data=data, features="good", distance=list(metrics), k=[1, 3, 7], workers=0
    )
    for row in results.summary.itertuples():
        predictions = results.predictions(row.run)
        files = [data / view for view in predictions["view"]]
        vectors = orec_sim.describe(files, "good").astype(float)
        distances = metrics[row.distance](vectors, vectors)
        labels = predictions["category"].to_numpy(str)
        compared_count = 0
        for fold in range(10):
            is_test = (predictions["fold"] == fold).to_numpy()
            reference = KNeighborsClassifier(row.k, metric="precomputed")
            reference.fit(distances[~is_test][:, ~is_test], labels[~is_test])
            test_distances = distances[is_test][:, ~is_test]
            votes = np.sort(reference.predict_proba(test_distances))
            is_untied = votes[:, -1] > votes[:, -2]
            is_equal = reference.predict(test_distances) == predictions["answer"][is_test]
            assert is_equal[is_untied].all()
            compared_count += is_untied.sum()
        assert compared_count > len(labels) / 2
        assert row.class_accuracy == pytest.approx(
            balanced_accuracy_score(labels, predictions["answer"])
        )
        assert row.instance_accuracy == pytest.approx((labels == predictions["answer"]).mean())


@pytest.mark.parametrize(
    ("name", "baselines"),
    [("kitchen", [0.53, 0.61, 0.57, 0.31]), ("restaurant-sim", [0.78, 0.81, 0.76, 0.50])],
)
def test_accuracy_is_within_tolerance_of_cpp_baselines(external_data, no_report, name, baselines):
    features = ["good", "esf", "vfh", "grsd"]
    results_by_seed = [
        orec_sim.crossval(
            data=external_data / name,
            features=features,
            distance=["chiSquared", "KL"],
            seed=seed,
            workers=0,
        )
        for seed in range(5)
    ]
    summaries = [results.summary.set_index(["distance", "features"]) for results in results_by_seed]
    mean_accuracy = sum(summary["instance_accuracy"] for summary in summaries) / 5
    assert (mean_accuracy["chiSquared"][features] >= np.array(baselines) - 0.03).all()
    assert abs(mean_accuracy["KL", "good"] - mean_accuracy["chiSquared", "good"]) <= 0.10


def test_single_pass_matches_retraining_per_fold(data):
    results = orec_sim.crossval(
        data=data, agent=["knn", "knn:budget=1000"], features="good+color+size", k=3, workers=0
    )
    single_pass, retrained = (results.predictions(run) for run in results.summary["run"])
    assert single_pass["answer"].equals(retrained["answer"])
    np.testing.assert_allclose(single_pass["confidence"], retrained["confidence"], atol=1e-4)


def test_sweep_extracts_features_once_ranks_and_exports_best_configuration(cli, data, tmp_path):
    result = cli(
        *("crossval", "--data", data, "--features", "good", "--features", "size", "-k", 1, "-k", 3),
        *("--distance", "KL", "--distance", "gower"),
        *("--workers", 0, "--cache", "cache", "--out", "a"),
    )
    assert "ranks like manhattan" in result.stdout
    assert "KL distance is undefined for size" in result.stderr
    work = read_yaml(tmp_path / "a/work.yaml")
    assert (work["views"], work["descriptions"]) == (96, 192)
    summary = read_table(tmp_path / "a/summary.csv")
    assert len(summary) == 6
    assert summary["class_accuracy"].is_monotonic_decreasing
    assert (summary[["describe_ms", "classify_ms"]] > 0).all(axis=None)

    worst_run = summary["run"].iloc[-1]
    assert read_table(tmp_path / f"a/predictions/{worst_run}.csv")["right"].is_monotonic_increasing
    by_category = (
        read_table(tmp_path / f"a/confusion/{worst_run}.csv")
        .groupby("category")[["count", "percent"]]
        .sum()
    )
    np.testing.assert_allclose(by_category, [[24, 100]] * 4, atol=0.05)
    best_row = orec_sim.run("a/best.yaml", orderings=1, workers=0).summary.iloc[0]
    assert (
        best_row[["features", "distance", "k"]].tolist()
        == summary.iloc[0][["features", "distance", "k"]].tolist()
    )


def test_instance_split_assigns_each_object_to_one_fold(data, tmp_path):
    results = orec_sim.crossval(data=data, features="size", split="instance", workers=0)
    predictions = results.predictions(results.summary["run"][0])
    instances = predictions["view"].str.split("/").str[1]
    assert (predictions.groupby(instances)["fold"].nunique() == 1).all()
    with pytest.raises(OrecError, match="needs instance ids"):
        orec_sim.crossval(data=write_data_set(tmp_path / "plain", views=2), split="instance")
