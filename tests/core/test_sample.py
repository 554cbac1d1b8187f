import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import unobserved as uo
from unobserved.core.errors import DataWarning, InputError
from unobserved.core.sample import read_sample

AUTO = {"weights": "auto", "cluster": "auto", "strata": "auto"}


def test_the_variance_of_a_clustered_mean_is_statsmodels():
    schools = uo.example("hsb_schools")
    sample = read_sample(schools, cluster="School")
    influence = (schools[["math"]] - schools["math"].mean()).to_numpy() / len(schools)
    fit = sm.OLS(schools["math"], np.ones(len(schools)))
    expected = fit.fit(cov_type="cluster", cov_kwds={"groups": schools["school"]}).bse.iloc[0]
    assert sample.covariance(influence).item() == pytest.approx(expected**2)
    assert sample.df == 159


def test_labels_count_within_strata_and_a_lonely_cluster_errs_wide():
    table = pd.DataFrame({"h": [1, 1, 1, 2, 2, 3], "c": [1, 1, 2, 1, 2, 1]})
    with pytest.warns(DataWarning, match="single cluster"):
        sample = read_sample(table, cluster="c", strata="h")
    influence = np.array([[1.0], [2], [-1], [0], [2], [6]])
    assert (sample.clusters, sample.df) == (5, 2)
    assert sample.covariance(influence).item() == pytest.approx(4**2 + 2**2 + (6 - 2) ** 2)


def test_a_group_id_is_used_only_if_its_rows_are_alike():
    schools = uo.example("hsb_schools")
    with pytest.warns(DataWarning, match="'school' is used as the cluster"):
        assert read_sample(schools, **AUTO).names == {"cluster": "school"}
        assert read_sample(schools[["school", "minority"]], **AUTO).names == {"cluster": "school"}
    shuffled = schools.assign(school=np.random.default_rng(0).permutation(schools["school"]))
    assert read_sample(shuffled, **AUTO).names == {}
    assert read_sample(schools, **AUTO, taken=["school"]).names == {}


def test_a_likely_weight_is_used_or_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(size=200), "weight": rng.lognormal(6, 0.7, 200)})
    with pytest.raises(InputError, match="survey weight or a measurement"):
        read_sample(table, **AUTO)
    assert read_sample(table, **AUTO, kinds={"weight": "amount"}).weights is None
    with pytest.warns(DataWarning, match="is used as the weights"):
        sample = read_sample(table, **AUTO, kinds={"weight": "weight"})
    np.testing.assert_allclose(sample.weights, table.weight / table.weight.mean())
    with pytest.raises(InputError, match="negative in data row 1"):
        read_sample(table.assign(weight=-1), weights="weight")
