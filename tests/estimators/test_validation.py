"""The curve, the sweep and the model that is handed over all come from one procedure."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import jaxsparse as js

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 4))
Y = 2 * X[:, 0] - X[:, 2] + 0.3 * RANDOM.normal(size=120)
WIDE = RANDOM.normal(size=(200, 40))


def test_fills_come_from_each_folds_training_rows():
    frame = pd.DataFrame(X + np.arange(120)[:, None] / 20, columns=list("abcd"))
    y = frame.a - frame.c
    frame.loc[::3, "a"] = np.nan
    model = js.SparseLinearRegressor([1, 4], cv=KFold(3), missing="median").fit(frame, y)
    errors = []
    for training, held in KFold(3).split(frame):
        design = frame.fillna(frame.iloc[training].median()).assign(one=1).to_numpy()
        errors.append(
            np.mean((design[held] @ np.linalg.lstsq(design[training], y[training])[0] - y[held]) ** 2)
        )
    assert model.cv_results_["validation_loss"][1] == pytest.approx(np.mean(errors), rel=1e-4)


def test_a_splitter_gets_the_users_own_table_and_targets():
    seen = []

    class Watched(StratifiedKFold):
        def split(self, X, y):
            seen.append((X, y))
            return super().split(X, y)

    frame, counts = pd.DataFrame(X), np.round(Y).clip(-2, 2)
    js.SparseLinearRegressor([1, 2], cv=Watched(3)).fit(frame, counts)
    [(given_X, given_y)] = seen
    assert given_X is frame
    assert given_y is counts


def test_a_sweep_has_the_curve_of_fit_with_models_in_the_users_units_and_resumes(tmp_path):
    estimator, table = js.SparseLinearRegressor([1, 2, 3]), (100 * X + 7, 10 * Y)
    runs = estimator.sweep(*table, checkpoint=tmp_path)
    fitted = clone(estimator).fit(*table)
    np.testing.assert_array_equal(runs.summary().validation_loss, fitted.cv_results_["validation_loss"])
    for row in runs.table().itertuples():
        errors = (runs[row.Index].model(table[0]) - table[1])[runs.folds[0, row.fold, 1] > 0]
        assert row.validation_loss == pytest.approx(np.mean(errors**2))
    written = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    again = estimator.sweep(*table, checkpoint=tmp_path)
    assert again.table().equals(runs.table())
    np.testing.assert_array_equal(again.stacked().model.weights, runs.stacked().model.weights)
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match="other solver settings"):
        estimator.set_params(ridge=1.0).sweep(*table, checkpoint=tmp_path)


def test_more_seeds_do_not_make_the_same_rows_seem_more():
    one, many = (js.SparseLinearRegressor([1, 2, 3]).sweep(X, Y, seeds=n).summary() for n in (1, 20))
    np.testing.assert_allclose(many.validation_loss_sem, many.validation_loss_std / 5**0.5)
    assert (many.validation_loss_sem > 0.5 * one.validation_loss_sem).all()


def test_groups_keep_a_subjects_twin_rows_from_vouching_for_each_other():
    groups = np.arange(120) // 6
    table = WIDE[groups, :15] + 0.01 * WIDE[:120, 15:30], Y[groups]
    leaked, honest = (js.SparseLinearRegressor([1, 15]).fit(*table, groups=g) for g in (None, groups))
    assert (leaked.budget_, honest.budget_) == (15, 1)


def test_screening_and_the_path_never_see_a_folds_held_out_rows(tmp_path):
    y, training, held = WIDE[:, 3] * WIDE[:, 30] + WIDE[:, 7], np.arange(150), np.arange(150, 200)
    estimator = js.SparseNetRegressor([6, 12], cv=[(training, held)])
    runs = estimator.sweep(WIDE, y, checkpoint=tmp_path)
    assert runs[1].model.used_inputs[[3, 7, 30]].all()
    assert estimator.sweep(WIDE, y, checkpoint=tmp_path).table().equals(runs.table())
    np.testing.assert_array_equal(
        clone(estimator).fit(WIDE, y).cv_results_["validation_loss"], runs.summary().validation_loss
    )
    other_X, other_y = WIDE.copy(), y.copy()
    other_X[held], other_y[held] = 5 + WIDE[held, ::-1], 100 * WIDE[held, 0]
    np.testing.assert_array_equal(estimator.sweep(other_X, other_y)[1].model(WIDE), runs[1].model(WIDE))


def test_a_network_chosen_by_validation_is_as_good_as_one_given_that_budget():
    random, groups = np.random.default_rng(1), np.arange(240) // 4
    table = random.normal(size=(60, 10))[groups] + 0.3 * random.normal(size=(240, 10))
    y = (table[::4, :3] @ [1.5, -1, 0.7] + random.logistic(size=60) > 0)[groups]
    chosen = js.SparseNetClassifier(cv=GroupKFold(4)).fit(table, y, groups=groups)
    given = js.SparseNetClassifier(chosen.budget_).fit(table, y)
    loss, curve = log_loss(y, chosen.predict_proba(table)), pd.DataFrame(chosen.cv_results_)
    assert loss < 1.05 * log_loss(y, given.predict_proba(table))
    assert loss == pytest.approx(curve.set_index("budget").train_loss[chosen.budget_], rel=0.15)
