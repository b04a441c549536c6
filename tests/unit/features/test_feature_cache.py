"""Concurrent writes to the feature cache, and its size limit."""

from orec_sim.features.cache import FeatureCache, shrink_cache


def test_two_writers_share_cache_and_shrinking_preserves_unrelated_files(tmp_path):
    cache_key = "a" * 32
    writers = [FeatureCache(tmp_path, cache_key) for _ in range(2)]
    for index in range(6):
        writers[index % 2].put({bytes([index]) * 16: b"x" * (100 + index)})
    reader = FeatureCache(tmp_path, cache_key)
    assert [len(reader.get(bytes([index]) * 16)) for index in range(6)] == list(range(100, 106))
    assert len(list((tmp_path / cache_key).iterdir())) == 4

    (tmp_path / "thesis.data").touch()
    assert 0 < shrink_cache(tmp_path, 400)[0] <= 400
    shrink_cache(tmp_path, 0)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.data"]
