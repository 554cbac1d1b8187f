"""Every public call reads the same awkward table in the same way."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import unobserved as uo

pytestmark = pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning")

N = 240
PARTS = ["sand", "silt", "clay"]


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(100 * rng.dirichlet([4, 3, 2], N), columns=PARTS)
    table.loc[:29, ["sand", "silt"]] = np.nan
    table["ph"] = rng.normal(6, 0.5, N)
    table["band"] = rng.choice(["5-9", "10-14", "15-19"], N)
    table["wet"] = pd.Series(rng.choice(["no", "yes"], N)).mask(table.index % 20 == 7)
    return table


@pytest.fixture(scope="module")
def extras():
    """Columns that are no data about a row."""
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "v1": rng.permutation(N) + 7001,
            "hh_id": rng.integers(1, 90, N),
            "when": 200001 + np.arange(N) // 12 * 100 + np.arange(N) % 12,
            "contact": pd.Series([f"secret{i}@example.org" for i in range(12)]),
            "tags": [["secret", str(i)] for i in range(N)],
        },
        index=range(N),
    )


def respelt(table):
    turn = np.arange(N) % 3
    wet = np.where(table.wet == "yes", *(np.array(words)[turn] for words in SPELLINGS))
    gaps = np.where(turn, "NA", "")
    return table.assign(wet=np.where(table.wet.isna(), gaps, wet), band=table.band + " ")


SPELLINGS = [["yes", "TRUE", "Yes "], ["no", "FALSE", "No "]]


def halves(table):
    if isinstance(table, pl.DataFrame):
        return table[::2].drop("ph"), table[1::2].drop(PARTS)
    return table[::2].drop(columns="ph"), table[1::2].drop(columns=PARTS)


def without_clay(table):
    return table[[name for name in table.columns if name != "clay"]]


CALLS = {
    "fit_ml": lambda t, **o: uo.fit_ml(without_clay(t), (None, ["band", "wet"]), **o),
    "fit_bayes": lambda t, **o: uo.fit_bayes(without_clay(t), (None, ["band", "wet"]), **o),
    "impute": lambda t, **o: uo.impute(t, imputations=3, **o),
    "impute_parts": lambda t, **o: uo.impute_parts(t, **o),
    "fuse": lambda t, **o: uo.fuse(*halves(t), **o),
}


@pytest.fixture(scope="module", params=CALLS)
def call(request):
    return CALLS[request.param]


@pytest.fixture(scope="module")
def expected(call, clean):
    return call(clean).tidy()


def same(result, expected):
    np.testing.assert_allclose(result.tidy()["estimate"], expected["estimate"], rtol=1e-6)


def test_ids_dates_and_free_text_change_nothing_and_are_never_shown(call, clean, extras, expected):
    whole = clean.join(extras)
    before = whole.copy()
    options = {"cluster": None} if call is CALLS["fuse"] else {}
    result = call(whole.drop(columns="when") if call is CALLS["impute"] else whole, **options)
    same(result, expected)
    assert "secret" not in repr(result) + result.tidy().to_csv()
    pd.testing.assert_frame_equal(whole, before)


def test_spellings_change_nothing(call, clean, expected):
    same(call(respelt(clean)), expected)


def test_polars_is_read(call, clean, expected):
    same(call(pl.from_pandas(clean)), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rng": -1}, "rng must be"),
        ({"kinds": {"bands": "category"}}, "Did you mean 'band'"),
        ({"kinds": {"band": "colour"}}, "cannot be 'colour'"),
    ],
)
def test_bad_options_get_our_own_errors(call, clean, options, message):
    with pytest.raises(uo.InputError, match=message):
        call(clean, **options)


def test_every_regression_has_the_same_levels_and_base(clean):
    table = respelt(clean)
    for name in ["fit_ml", "fit_bayes"]:
        terms = [term.casefold() for term in CALLS[name](table).tidy()["term"].unique()]
        assert terms[:3] == ["intercept", "band[t.10-14]", "band[t.15-19]"]
        assert terms[3:] in (["wet[t.yes]"], ["wet[t.true]"])
