import numpy as np
import pytest
from astropy.table import Table

import halolib as hl
from halolib.errors import InputError
from halolib.paths import resource
from tests.lensing.conftest import lensed_field


def test_the_default_sample_has_the_papers_size_and_gives_back_its_relation():
    sample = hl.samples.lens_sample("mock")
    assert len(sample.sources) == pytest.approx(560_000, rel=1e-3)
    assert 4000 < len(sample.lenses) < 7000
    assert sample.provenance == ("simulated", "simulated")
    fit = sample.likelihood().fit(sample.model)
    for name, value in sample.truth.items():
        assert fit.values[name] == pytest.approx(value, abs=3 * fit.errors[name])


def test_a_users_lens_table_and_shapes(tmp_path):
    field = lensed_field()
    field.lenses.write(tmp_path / "lenses.csv")
    field.lenses["ra", "dec", "z"].write(tmp_path / "bare.csv")
    field.table.write(tmp_path / "shapes.fits")
    options = {"kind": "distortion", "x_axis": "east", "shape_noise": 0.05}
    sample = hl.samples.lens_sample(
        tmp_path / "lenses.csv", shapes=tmp_path / "shapes.fits", shape_options=options
    )
    assert (sample.parent, sample.truth) == (None, None)
    assert sample.likelihood(reduced_shear=False).ts(field.truth) == pytest.approx(
        field.plain.ts(field.truth), abs=0.05
    )
    bare = hl.samples.lens_sample(tmp_path / "bare.csv")
    assert bare.cuts.radii == (0.1, 2)
    assert np.all(bare.likelihood().n_pairs > 0)


def test_members_with_an_unmapped_id_are_not_taken_for_lenses(tmp_path):
    members = Table.read(resource("data", "examples", "simulated_members.csv"), comment="#")
    members.rename_column("group_id", "grp")
    members.write(path := tmp_path / "members.csv")
    with pytest.raises(InputError, match="as members of groups do"):
        hl.samples.lens_sample(path)
    grouped, single = (
        hl.samples.lens_sample(path, columns={"group_id": name}, n=100) for name in ("grp", "")
    )
    assert 3 * len(grouped.lenses) < len(single.lenses)
