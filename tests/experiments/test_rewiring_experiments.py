import curvature_picture
import long_range
import matplotlib.image
import pandas as pd
import pytest
import rewiring_comparison


def test_the_picture_has_both_signs_of_curvature(tmp_path):
    curvature_picture.curvature_picture(quick=True, out=tmp_path)
    image = matplotlib.image.imread(tmp_path / "curvature_picture.png")
    first_panel = image[:, : image.shape[1] // 3]
    warmth = first_panel[..., 0] - first_panel[..., 2]
    assert warmth.min() < -0.2 and warmth.max() > 0.2


def test_a_gcn_crosses_the_bridge_only_after_rewiring(tmp_path):
    long_range.long_range(quick=True, out=tmp_path)
    accuracy = pd.read_csv(tmp_path / "results.csv", index_col="method").test
    assert accuracy["none"] < 75 < min(accuracy["sdrf"], accuracy["complete"])


@pytest.mark.data
def test_diffusion_changes_more_edges_than_curvature(tmp_path):
    rewiring_comparison.rewiring_comparison(quick=True, out=tmp_path)
    table = pd.read_csv(tmp_path / "results.csv").groupby("method").first()
    assert 0 == table.added["none"] < table.added["sdrf"] < table.added["digl"] / 10
    assert table.gap["sdrf"] > table.gap["none"]
