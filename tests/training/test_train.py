import contextlib
import dataclasses
import functools
import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal
from toy import toy

import graphflow as gf
from graphflow import models
from graphflow.cli import main
from graphflow.training import loop
from graphflow.training.protocol import Protocol
from graphflow.training.trainer import Trainer

DATA = toy()
MLP = models.MLP(width=8, epochs=60)
train = lambda model, data=DATA, **options: gf.train(
    model, data, progress=False, **options
)


def test_the_graph_helps_and_scores_are_those_of_the_logits():
    result = train(models.GRAFF(width=8, epochs=60))
    assert result.test_mean > max(90, train(MLP).test_mean)
    masks = DATA.splits["thirds"]
    for run in result.runs:
        right = run.logits.argmax(1) == DATA.labels
        assert run.test == pytest.approx(100 * right[masks.test[run.split]].mean())
        assert run.validation == pytest.approx(100 * run.history[:, 1].max())
    record = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (record["data_hash"], record["splits"]) == (DATA.fingerprint, "thirds")
    assert record["settings"]["width"] == 8
    assert len(record["runs"]) == 2


def test_test_labels_choose_neither_weights_nor_epoch_nor_stopping_time():
    model = models.GRAND(
        width=8, epochs=30, solver="exponential", time=0.3, look_ahead=3
    )
    test = DATA.splits["thirds"].test[0]
    shifted = dataclasses.replace(
        DATA, labels=np.where(test, (DATA.labels + 1) % 3, DATA.labels)
    )
    honest, misled = (
        train(model, data, num_splits=1).runs[0] for data in (DATA, shifted)
    )
    assert_array_equal(honest.logits, misled.logits)
    assert honest.test > 60 > misled.test
    assert 0 < honest.time == misled.time <= 0.901
    assert honest.validation >= 100 * honest.history[:, 1].max() - 1e-4


def test_splits_seeds_and_floats_share_one_program():
    first = train(MLP, seeds=2)
    compiled = loop.run_side_by_side._cache_size()
    train(MLP.replace(learning_rate=0.02, dropout=0.1, weight_decay=0), seed=5)
    assert loop.run_side_by_side._cache_size() == compiled
    assert len({run.logits.tobytes() for run in first.runs}) == 4
    alone = train(MLP, workers=1, side_by_side=1)
    assert_allclose(alone.runs[1].logits, first.runs[2].logits, atol=1e-3)


def test_runs_side_by_side_are_those_in_turn(tmp_path):
    model = MLP.replace(patience=12)
    in_turn = train(model, seeds=4, side_by_side=1).runs
    assert len({run.epochs // loop.EPOCHS_PER_ROUND for run in in_turn}) > 1
    together = train(model, seeds=4, side_by_side=3, out=tmp_path).runs
    stored = gf.training.load(tmp_path, DATA).runs
    for runs in together, stored:
        for run, expected in zip(runs, in_turn, strict=True):
            assert_allclose(run.history, expected.history, atol=1e-4)
            assert_allclose(run.logits, expected.logits, atol=1e-3)


def test_a_field_may_hold_a_random_key(tmp_path):
    field = lambda width, rngs: gf.fields.Dropout(gf.fields.Heat(), 0.1, rngs())
    model = models.Flow(make_field=field, width=4, epochs=3, solver="euler")
    runs = train(model, num_splits=2, side_by_side=2, out=tmp_path).runs
    again = train(model, num_splits=2, side_by_side=2, out=tmp_path).runs
    assert_array_equal(again[1].logits, runs[1].logits)
    assert again[1].layers.field.key == runs[1].layers.field.key
    assert runs[0].layers.field.key != runs[1].layers.field.key


def test_a_stop_during_one_save_still_saves_the_other_runs():
    model, stop, folder = MLP.replace(patience=12), threading.Event(), mock.Mock()
    folder.restore.side_effect = lambda k, fresh: fresh
    folder.save.side_effect = lambda k, progress: stop.set()
    protocol = Protocol.choose(DATA, None, None, seeds=4)
    trainer = Trainer(model, protocol, model.prepare(DATA), folder)
    with contextlib.suppress(ValueError):
        trainer._train([0, 1, 2, 3], 4, np.inf, stop, lambda epochs: None)
    assert {call.args[0] for call in folder.save.call_args_list} == {0, 1, 2, 3}


def test_averaging_scores_the_moving_average_of_the_weights():
    def kernel(**settings):
        run = train(MLP.replace(**{"epochs": 1} | settings), num_splits=1).runs[0]
        return run.layers.encoder.kernel[...]

    initial, stepped = kernel(learning_rate=0), kernel()
    assert not np.allclose(initial, stepped, atol=1e-3)
    assert_allclose(kernel(averaging=0.75), 0.75 * initial + 0.25 * stepped, atol=1e-6)


def test_patience_stops_early():
    run = train(MLP.replace(learning_rate=0, patience=7), num_splits=1).runs[0]
    assert (run.best_epoch, run.epochs) == (1, 8)


def test_two_classes_are_scored_by_roc_auc():
    data = toy(classes=2)
    run, test = train(MLP, data).runs[0], data.splits["thirds"].test[0]
    margin = run.logits[:, 1] - run.logits[:, 0]
    positive, negative = (margin[test & (data.labels == c)] for c in (1, 0))
    assert run.test == pytest.approx(
        100 * (positive[:, None] > negative).mean(), abs=0.5
    )


def oscillator(width, rngs, fixed=0.5):
    return gf.fields.GraphCON(gf.fields.Heat() * nnx.Param(1.0), fixed, nnx.Param(1.0))


def test_a_field_of_your_own_trains_only_its_params(tmp_path):
    model = models.Flow(
        make_field=oscillator, width=8, epochs=40, time=2, weight_decay=0
    )
    result = train(model, num_splits=1, out=tmp_path)
    learned = result.runs[0].layers.field
    assert result.test_mean > 90
    assert learned.gamma == 0.5
    for parameter in learned.alpha, learned.coupling.coefficients[0]:
        assert abs(parameter[...] - 1) > 0.01
    other = model.replace(make_field=functools.partial(oscillator, fixed=2.0))
    with pytest.raises(FileExistsError, match=r"fixed was 0\.5"):
        train(other, num_splits=1, out=tmp_path)


def test_a_divergent_run_is_reported():
    result = train(models.GRAFF(width=8, epochs=60, time=1e12))
    assert result.diverged == 2
    assert np.isnan(result.test_mean)
    assert result.to_dict()["runs"][0]["test"] is None
    assert "2 of 2 runs diverged" in repr(result)


def test_a_rewired_graph_is_stored_with_the_weights(tmp_path):
    model = models.BLEND(
        width=12, position_width=4, rewire=True, neighbours=5, epochs=30, steps=2
    )
    trained = train(model, num_splits=1, out=tmp_path).runs[0]
    assert_array_equal(gf.training.load(tmp_path, DATA).runs[0].logits, trained.logits)
    senders, receivers = trained.layers.graph.get_value().edges.T
    assert (np.bincount(receivers) == 5).all()
    assert (DATA.labels[senders] == DATA.labels[receivers]).mean() > 0.5


def test_training_resumes_after_a_kill(tmp_path):
    script = (
        "import graphflow as gf, sys; from toy import toy\n"
        "model = gf.models.GCN(width=8, epochs=3000, patience=3000)\n"
        "gf.train(model, toy(), num_splits=1, out=sys.argv[1], checkpoint_seconds=0)"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as process:
        while process.poll() is None and not list(tmp_path.glob("run-0/*[05]")):
            time.sleep(0.02)
        process.kill()
    with pytest.raises(ValueError, match="unfinished"):
        gf.training.load(tmp_path, DATA)

    model = models.GCN(width=8, epochs=3000, patience=3000)
    whole = train(model, num_splits=1).runs[0]
    with mock.patch.object(
        loop, "run_side_by_side", wraps=loop.run_side_by_side
    ) as rounds:
        resumed = train(model, num_splits=1, out=tmp_path).runs[0]
    assert 0 < rounds.call_count < 3000 / loop.EPOCHS_PER_ROUND
    assert_allclose(resumed.history, whole.history, 1e-6)
    assert_array_equal(gf.training.load(tmp_path, DATA).runs[0].logits, whole.logits)


def test_a_folder_from_other_settings_data_or_formats_is_refused(tmp_path):
    train(MLP, num_splits=1, out=tmp_path)
    with pytest.raises(FileExistsError, match=r"dropout was 0\.5, and is now 0\.1"):
        train(MLP.replace(dropout=0.1), num_splits=1, out=tmp_path)
    with pytest.raises(FileExistsError, match="data_hash"):
        gf.training.load(
            tmp_path, dataclasses.replace(DATA, features=2 * DATA.features)
        )
    (tmp_path / "train.json").write_text('{"format_version": 2}')
    with pytest.raises(ValueError, match="format version 2"):
        gf.training.load(tmp_path, DATA)


def test_settings_that_cannot_run_leave_the_folder_free(tmp_path):
    with pytest.raises(ValueError, match="3 heads cannot share 8 channels"):
        train(models.GAT(width=8, heads=3), out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_several_hosts_cannot_write_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr("jax.process_count", lambda: 2)
    with pytest.raises(ValueError, match=r"under jax\.distributed"):
        train(MLP, out=tmp_path)


ALL, NONE = np.ones(90, bool), np.zeros(90, bool)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "grandd"}, "no model 'grandd'"),
        ({"splits": "public"}, "from thirds, random, stratified, not 'public'"),
        ({"num_splits": 3}, "2 thirds splits, not 3"),
        ({"splits": gf.data.Splits(ALL, ALL, NONE)}, "node 0 is in more than one"),
        ({"splits": gf.data.Splits(ALL, NONE, NONE)}, "no labelled validation node"),
        ({"splits": gf.data.Splits([0], [1], [2])}, "must be boolean"),
        ({"metric": "roc_auc"}, "needs two classes"),
        ({"data": dataclasses.replace(DATA, features=None)}, "no features"),
        (
            {"data": dataclasses.replace(DATA, features=np.full((90, 2), np.nan))},
            "Feature 0 of node 0 is nan",
        ),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        train(**{"model": MLP} | options)


@pytest.mark.data
def test_the_command_beats_the_majority_class_on_texas(capsys):
    main(
        [
            "train",
            "--model",
            "GRAFF",
            "--data",
            "texas",
            "--splits",
            "geom-gcn",
            "--set",
            "width=32",
            "--json",
        ]
    )
    record = json.loads(capsys.readouterr().out)
    scores = [run["test"] for run in record["runs"]]
    assert (len(scores), record["settings"]["width"]) == (10, 32)
    assert_allclose(
        [record["test_mean"], record["test_std"]], [np.mean(scores), np.std(scores)]
    )
    assert record["test_mean"] > 70


@pytest.mark.data
def test_cora_has_no_default_splits(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "--model", "graff", "--data", "cora"])
    assert "public, geom-gcn, random" in capsys.readouterr().err
