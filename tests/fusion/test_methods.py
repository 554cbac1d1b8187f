"""Each estimator against its definition, and the properties that they share."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

import unobserved as uo

METHODS = ["joint", "direct", "pooled", "lambda", "hotdeck", "nearest", "imputation"]


def chances(train, name, rows):
    return smf.logit(f"{name} ~ age + sex + region", train).fit(disp=0).predict(rows).to_numpy()


def test_direct_joint_and_bounds_follow_their_formulas(files):
    left, right, _ = files
    everyone = pd.concat([left, right])
    b, m = chances(left, "b1", everyone), chances(right, "m2", everyone)
    joint, direct = (uo.fuse(left, right, method=each) for each in ("joint", "direct"))
    assert joint.joint.loc["b1", "m2"] == pytest.approx(np.mean(b * m), abs=1e-7)
    assert joint.conditional.loc["b1", "m2"] == pytest.approx(np.mean(b * m) / m.mean(), abs=1e-7)
    assert joint.lift.loc["b1", "m2"] == pytest.approx(
        np.mean(b * m) / m.mean() / b.mean(), abs=1e-6
    )
    assert direct.conditional.loc["b1", "m2"] == pytest.approx(
        b[everyone["m2"] == 1].mean(), abs=1e-7
    )
    cell = joint.tidy("joint").set_index(["left", "right"]).loc[("b1", "m2")]
    assert cell["frechet_lower"] == pytest.approx(np.maximum(b + m - 1, 0).mean(), abs=1e-6)
    assert cell["frechet_upper"] == pytest.approx(np.minimum(b, m).mean(), abs=1e-6)


@pytest.mark.parametrize("alpha", [0, 5])
def test_lambda_equals_its_posterior_on_a_fine_grid(files, alpha):
    left, right, both = files
    everyone = pd.concat([both, left, right])
    b = chances(pd.concat([left, both]), "b0", everyone)
    m = chances(pd.concat([right, both]), "m1", everyone)
    grid = np.linspace(-0.999, 0.999, 1999)[:, None]
    a = grid * np.where(
        grid > 0, np.minimum((1 - b) * m, b * (1 - m)), np.minimum((1 - b) * (1 - m), b * m)
    )
    k, said_b, said_m = len(both), both["b0"].to_numpy(), both["m1"].to_numpy()
    cell = np.where(said_b, b[:k], 1 - b[:k]) * np.where(said_m, m[:k], 1 - m[:k])
    likelihood = np.log(cell + np.where(said_b == said_m, 1, -1) * a[:, :k]).sum(axis=1)
    posterior = special.softmax(likelihood - alpha * np.log1p(abs(grid[:, 0])))
    fit = uo.fuse(left, right, both=both, method="lambda", alpha=alpha)
    ours = fit.lambdas.set_index(["left", "right"]).loc[("b0", "m1")]
    assert ours["estimate"] == pytest.approx(posterior @ grid[:, 0], abs=1e-3)
    ends = grid[np.searchsorted(posterior.cumsum(), [0.025, 0.975]), 0]
    np.testing.assert_allclose(ours[["lower", "upper"]], ends, atol=0.01)
    assert fit.joint.loc["b0", "m1"] == pytest.approx(
        np.mean(b * m) + posterior @ a.mean(axis=1), abs=1e-4
    )


@pytest.mark.parametrize("method", ["joint", "lambda", "pooled"])
@pytest.mark.parametrize("rows", [1, 15, 1000])
@pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning")
def test_tables_are_distributions_with_the_same_margins(mixed, method, rows):
    both = mixed.both.iloc[:rows].assign(
        paper=lambda t: t["brand"].map({"a": "p", "b": "q", "c": "r"})
    )
    sides = {"left_targets": ["b0", "b1", "brand"], "right_targets": ["m0", "m1", "paper"]}
    fit, joint = (
        uo.fuse(mixed.left, mixed.right, both=both, weights="w", method=m, **sides)
        for m in (method, "joint")
    )
    (b, m), table = joint.margins, fit.joint
    np.testing.assert_allclose(np.concatenate(fit.margins), np.r_[b, m], atol=1e-12)
    assert (table >= np.maximum(np.add.outer(b.to_numpy(), m.to_numpy()) - 1, 0) - 1e-9).all().all()
    assert (table <= np.minimum.outer(b.to_numpy(), m.to_numpy()) + 1e-9).all().all()
    np.testing.assert_allclose(table.filter(like="brand", axis=0).sum(), m, atol=1e-9)
    np.testing.assert_allclose(table.filter(like="paper").sum(axis=1), b, atol=1e-9)


@pytest.mark.parametrize("method", ["joint", "direct", "pooled", "lambda", "nearest"])
def test_a_complement_changes_nothing(files, method):
    def flip(table, name):
        return table.assign(**{name: 1 - table[name]}) if name in table else table

    def cells(left, right, both):
        fit = uo.fuse(left, right, both=both, method=method)
        return fit, fit.conditional.to_numpy().copy()

    fit, expected = cells(*files)
    flipped, found = cells(*(flip(table, "b0") for table in files))
    found[0] = 1 - found[0]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    if method != "lambda":  # whose draws are not mirrored
        np.testing.assert_allclose(flipped.se(), fit.se(), atol=1e-5)
    other, found = cells(*(flip(table, "m0") for table in files))
    np.testing.assert_allclose(found[:, 1:], expected[:, 1:], atol=1e-6)
    np.testing.assert_allclose(other.joint["m0"] + fit.joint["m0"], fit.margins[0], atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_weights_are_used_and_their_scale_is_not(files, method):
    def fused(*scales):
        left, right, both = (
            table.assign(w=scale * np.where(table["age"] > 50, 4.0, 1.0))
            for table, scale in zip(files, scales)
        )
        return uo.fuse(left, right, both=both, weights="w", method=method)

    fit, rescaled = fused(1, 1, 1), fused(1000, 1e-3, 7)
    pd.testing.assert_frame_equal(fit.tidy(), rescaled.tidy(), atol=1e-6)
    repeated = [pd.concat([table, *[table[table["age"] > 50]] * 3]) for table in files]
    expected = uo.fuse(*repeated[:2], both=repeated[2], method=method).conditional
    plain = uo.fuse(*files[:2], both=files[2], method=method).conditional
    assert (fit.conditional - expected).abs().mean().mean() < 0.6 * (
        plain - expected
    ).abs().mean().mean()


@pytest.mark.parametrize("method", ["joint", "direct", "pooled", "lambda"])
def test_a_weight_of_zero_leaves_a_row_out(files, method):
    weighted = [table.assign(w=(np.arange(len(table)) % 3 > 0) * 1.0) for table in files]
    kept = [table.query("w > 0") for table in weighted]
    one, other = (
        uo.fuse(t[0], t[1], both=t[2], weights="w", method=method) for t in (weighted, kept)
    )
    np.testing.assert_allclose(one.conditional, other.conditional, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_target_is_recovered(mixed, method):
    if method == "lambda":
        with pytest.raises(uo.InputError, match=r"'spend'.*pooled"):
            uo.fuse(mixed.left, mixed.right, both=mixed.both, weights="w", method=method)
        return
    fit = uo.fuse(mixed.left, mixed.right, both=mixed.both, weights="w", method=method)
    assert list(fit.joint.index) == ["b0", "b1", "brand=a", "brand=b", "brand=c", "spend"]
    assert list(fit.joint.columns) == ["m0", "m1", "paper=p", "paper=q", "paper=r", "minutes"]
    np.testing.assert_allclose(fit.conditional.filter(like="brand", axis=0).sum(), 1, atol=1e-6)
    assert fit.margins[0]["spend"] == pytest.approx(mixed.left["spend"].mean(), rel=0.02)
    for table in ("conditional", "joint", "lift"):
        cells = fit.tidy(table)
        assert cells["estimate"].between(cells["lower"], cells["upper"]).all()
        assert (cells["sampling_lower"] < cells["sampling_upper"]).all()
    if method == "pooled":
        both = mixed.both
        assert fit.conditional.loc["spend", "m0"] == pytest.approx(
            both.query("m0 == 1")["spend"].mean(), abs=1
        )
        assert fit.correlation.loc["spend", "minutes"] == pytest.approx(
            both["spend"].corr(both["minutes"]), abs=0.05
        )


def test_imputation_is_direct_plus_noise(files):
    direct = uo.fuse(*files[:2], method="direct").conditional
    few, many = (
        (uo.fuse(*files[:2], method="imputation", imputations=count).conditional - direct)
        .abs()
        .max()
        .max()
        for count in (1, 2000)
    )
    assert 0 < many < 0.002 < few


def test_nearest_donors_equal_a_search_of_all_pairs(files):
    left, right, _ = files
    rng = np.random.default_rng(0)
    left, right = (table.assign(income=rng.uniform(0, 1e5, len(table))) for table in (left, right))
    left["tag"] = np.arange(len(left)) + 0.5
    numbers = pd.concat([left, right])[["age", "income"]]
    scaled = ((numbers - numbers.min()) / (numbers.max() - numbers.min())).to_numpy()
    distance = abs(scaled[len(left) :, None] - scaled[: len(left)]).sum(axis=2)
    for name in ("sex", "region"):
        distance += 10 * (right[name].to_numpy()[:, None] != left[name].to_numpy())
    fit = uo.fuse(left, right, method="nearest")
    donors = left.iloc[distance.argmin(axis=1)]
    np.testing.assert_allclose(fit.fused()["tag"], donors["tag"], atol=1e-3)
    assert fit.conditional.loc["b0", "m0"] == pytest.approx(
        donors["b0"].to_numpy()[right["m0"] == 1].mean()
    )


def test_recipients_without_an_exact_donor():
    cells = {"a": "ppq" * 10, "c": "uvu" * 10, "d": "xyz" * 10}
    left = pd.DataFrame({name: list(text) for name, text in cells.items()}).assign(b=[0, 1, 0] * 10)
    right = pd.concat(
        [left.drop(columns="b").assign(m=0), pd.DataFrame({"a": ["q"], "c": "v", "d": "y", "m": 1})]
    )
    exact = uo.fuse(left, right, method="exact")
    assert exact.conditional.iloc[0, 0] == pytest.approx(1 / 3)  # the margin
    assert exact.matched == pytest.approx(30 / 31)
    assert uo.fuse(left, right, method="nearest").conditional.iloc[0, 0] == 1  # one difference
    assert uo.fuse(left, right, method="hotdeck").conditional.iloc[0, 0] in (0, 1)  # a real donor


def test_unmatched_rows_fall_back_to_coarser_classes():
    left = pd.DataFrame({"car": [0] * 60 + [1] * 60, "town": list("abc" * 20 + "ab" * 30)})
    right = pd.DataFrame({"car": [0, 1] * 60, "town": list("abc" * 40)})
    left["fuel"], right["m"] = left["car"], right["car"] * (right["town"] == "c")
    exact, coarser = (uo.fuse(left, right, method=each) for each in ("exact", "hotdeck"))
    assert (exact.conditional.iloc[0, 0], coarser.conditional.iloc[0, 0]) == (0.5, 1)


def test_nearest_uses_distinct_donors_by_their_weight():
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"x": rng.uniform(size=4000), "b": rng.random(4000) < 0.1})
    left["w"] = np.where(left["b"], 9, 1)
    right = pd.DataFrame({"x": rng.uniform(size=4000), "m": [0, 1] * 2000})
    fit = uo.fuse(left, right, weights=["w", None], method="nearest")
    assert fit.margins[0]["b"] == pytest.approx(np.average(left["b"], weights=left["w"]), abs=0.04)


@pytest.mark.parametrize("method", ["pooled", "direct"])
def test_no_bound_passes_what_a_target_can_hold(files, method):
    left, right, _ = files
    rng = np.random.default_rng(0)
    left["wage"] = rng.lognormal(9, 1.5, len(left)) * left["b0"]
    right["rare"] = np.arange(len(right)) % 100 == 0
    fit = uo.fuse(left, right, method=method)
    for table in ("conditional", "joint", "lift"):
        assert (fit.tidy(table).iloc[:, 2:] >= 0).all(axis=None)
    assert fit.tidy().iloc[:, 2:].max(axis=None) <= left["wage"].max()


@pytest.mark.parametrize("method", ["hotdeck", "nearest"])
def test_donors_are_drawn_by_weight(method):
    left = pd.DataFrame({"g": "a", "b": [1, 0, 0], "w": [3, 1, 0]})
    right = pd.DataFrame({"g": "a", "m": [0, 1] * 2000})
    fit = uo.fuse(left, right, weights=["w", None], method=method)
    assert fit.conditional.iloc[0, 0] == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_results_repeat_and_leave_inputs_alone(files, method):
    before = [table.copy() for table in files]
    one, other = (uo.fuse(*files[:2], both=files[2], method=method, rng=3) for _ in range(2))
    for table, copy in zip(files, before):
        pd.testing.assert_frame_equal(table, copy)
        table.iloc[:, 0] = 0.0
    pd.testing.assert_frame_equal(one.tidy(), pickle.loads(pickle.dumps(other)).tidy())
    pd.testing.assert_frame_equal(one.fused()[before[1].columns], before[1])
    assert method in repr(one)
    with pytest.raises(AttributeError):
        one.method = "other"


@pytest.mark.parametrize("seed", range(42))
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::unobserved.core.errors.DataWarning")
def test_any_small_files_give_a_sound_result_or_our_own_error(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([2, 5, 12, 40, 150], 3)
    count = sizes.sum()

    def column():
        values = [
            rng.random(count) < rng.choice([0, 0.05, 0.5, 1]),
            rng.choice(list("abcd"), count, p=[0.6, 0.3, 0.07, 0.03]),
            rng.lognormal(0, 2, count),
        ][rng.integers(2 if seed % 7 == 3 else 3)]
        return pd.Series(values).mask(rng.random(count) < rng.choice([0, 0, 0.2]))

    data = pd.DataFrame(
        {f"{role}{at}": column() for role in "xbm" for at in range(rng.integers(1, 4))}
    )
    data["w"] = rng.choice([0, 0.1, 1, 5], count, p=[0.05, 0.25, 0.5, 0.2])
    left, right, both = (data.iloc[rows] for rows in np.split(np.arange(count), sizes.cumsum()[:2]))
    left, right = left.filter(regex="[xbw]"), right.filter(regex="[xmw]")
    try:
        fit = uo.fuse(left, right, both=both, weights="w", method=METHODS[seed % 7], draws=50)
    except uo.InputError:
        return
    cells = fit.tidy().dropna(subset="estimate")
    assert fit.converged and np.isfinite(fit.joint).all().all()
    assert ((cells["lower"] <= cells["estimate"]) & (cells["estimate"] <= cells["upper"])).all()
    people = fit.fused()
    for name in (target for target in left.filter(like="b") if target not in fit.unused):
        assert people[name].equals(left[name].iloc[people["donor_row"]].set_axis(right.index))
    assert len(fit.impute(2)) == 2 and len(fit.fidelity(people)) and len(fit.importance)
    assert 0 < fit.independence.p_value <= 1
    assert all(
        len(table) for table in (fit.comparison, fit.targets, fit.calibration, fit.correlation)
    )
