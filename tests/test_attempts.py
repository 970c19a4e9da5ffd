"""No look-up, fieldbus or store shows a pass that the part's latest attempt did not earn."""

import asyncio
import os
import threading
from dataclasses import dataclass, replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from inspectline_models.captures.decode import Capture, File
from inspectline_models.errors import (
    DeadlineError,
    InspectlineError,
    OverloadedError,
    StoreError,
    UsageError,
)
from inspectline_service.inspection import attempts as module
from inspectline_service.inspection import journal
from inspectline_service.inspection.attempts import RETRY_SECONDS, Attempt, Attempts
from inspectline_service.inspection.frames import Frames, digest
from inspectline_service.inspection.journal import Journal
from inspectline_service.inspection.pipeline import Encoded, Pipeline
from inspectline_service.inspection.recent import Recent
from inspectline_service.inspection.steps import Answer, Steps
from inspectline_service.inspection.workers import Turn
from inspectline_service.monitoring.drift import Drift
from inspectline_service.results import Order
from plant import Plant, said, until
from support import fresh, stub_capture

PARTS = ("A", "B")  # so few that ids come round all the time
JUNK = Encoded([File("body", b"junk")])
# `again` is the part's last capture, and `old` an earlier one of any part.
MOSTLY_GOOD = st.sampled_from(
    ["good", "good", "good", "again", "again", "old", "defective", "junk"]
)


@dataclass(eq=False)
class Sent:
    attempt: Attempt
    source: Capture | Encoded
    good: bool
    worked: bool = False
    answer: Answer | None = None  # what its worker or recorder has ready
    failed: bool = False
    ended: bool = False


class Line(RuleBasedStateMachine):
    """Each rule is one step of a thread or of the event loop, so they interleave in every way."""

    plant = None  # its store and its recipe serve every example
    passes_seen = 0

    def __init__(self):
        super().__init__()
        self.store, self.path = self.plant.core.store, self.plant.data / "model"
        self.sql("DELETE FROM results")
        self.path.unlink(missing_ok=True)
        self.now, self.latest, self.broken = 1e9, {}, False
        self.history = []
        self.boot()

    def boot(self):
        self.journal = Journal(self.path, slots=8)
        self.attempts = Attempts(self.store, self.journal, ["s"], lambda: self.now)
        self.pipeline = Pipeline(
            Steps(self.plant.core.catalog, self.attempts, Frames(self.store), Recent(), Drift(), 0)
        )
        self.sent, self.settled, self.seen = [], False, []

    def sql(self, statement):
        with self.store.database.writing() as connection:
            connection.exec_driver_sql(statement)

    def teardown(self):
        self.journal.close()
        if self.broken:
            self.break_or_mend_the_store()

    def those(self, wanted):
        return [each for each in self.sent if wanted(each)]

    @rule(part=st.sampled_from(PARTS), source=MOSTLY_GOOD)
    def begin(self, part, source):
        self.now += 0.1
        if source in ("again", "old"):
            earlier = self.latest[part] if source == "again" else self.history[-3:][0]
            capture, good = earlier.source, earlier.good
        else:
            samples = stub_capture(len(self.history), source == "defective")
            capture, good = JUNK if source == "junk" else Capture(samples), source == "good"
        self.latest[part] = Sent(self.attempts.begin(Order("stub", "s", part)), capture, good)
        self.history.append(self.latest[part])
        self.sent.append(self.latest[part])
        self.settled = False

    @rule(part=st.sampled_from(PARTS), source=MOSTLY_GOOD)
    def inspect_undisturbed(self, part, source):
        self.begin(part, source)
        self._work(self.sent[-1])
        self._end(self.sent[-1])

    @initialize()
    def pass_each_part(self):
        for part in PARTS:
            self.inspect_undisturbed(part, "good")

    @rule(part=st.sampled_from(PARTS), behind_another=st.booleans())
    def refuse_at_once(self, part, behind_another):
        """As on overload, which is never stored."""
        for _ in range(1 + behind_another):
            self.begin(part, "good")
        self.sent[-1].worked = True
        self._fail(self.sent[-1], OverloadedError("full"))
        self._end(self.sent[-1])

    @precondition(lambda self: self.those(lambda each: not each.worked))
    @rule(data=st.data(), and_end=st.booleans())
    def work(self, data, and_end):
        """Even after its deadline: a worker cannot be stopped."""
        self._work(sent := data.draw(st.sampled_from(self.those(lambda each: not each.worked))))
        if and_end and not sent.ended:
            self._end(sent)

    def _work(self, sent):
        sent.worked = True
        try:
            answer = self.pipeline.run(sent.attempt, sent.source, 0, Turn(False, lambda: None))
        except InspectlineError as error:
            if not sent.failed:
                self._fail(sent, error)
            return
        assert not sent.failed or answer.retry
        result, part = answer.result, sent.attempt.order.part
        if result.verdict == "pass":
            owners = {owner for pixels, owner in self.seen[-8:] if pixels == result.digest}
            assert owners <= {part}, "a frozen camera passed a part"
            assert sent.attempt.began - result.time <= RETRY_SECONDS, "a retry never expired"
        self.seen.append((result.digest, part))
        if not sent.failed:
            sent.answer = answer

    def _fail(self, sent, error):
        self.attempts.fail(sent.attempt)
        sent.failed = True
        sent.answer = Answer(replace(sent.attempt.blank(), failure=error.failure()))

    @precondition(lambda self: self.those(lambda each: not (each.failed or each.ended)))
    @rule(data=st.data())
    def miss_deadline(self, data):
        """Also with its verdict already in the store."""
        sent = data.draw(st.sampled_from(self.those(lambda each: not (each.failed or each.ended))))
        self._fail(sent, DeadlineError("late"))

    @precondition(lambda self: self.those(lambda each: each.failed and not each.answer.result.id))
    @rule(data=st.data())
    def record_failure(self, data):
        """Before its answer, after it, or never."""
        unstored = self.those(lambda each: each.failed and not each.answer.result.id)
        sent = data.draw(st.sampled_from(unstored))
        try:
            stored = self.attempts.record_failure(sent.attempt, sent.answer.result, None)
        except InspectlineError:
            return
        if not sent.ended:
            sent.answer = Answer(stored)

    @precondition(lambda self: self.those(lambda each: each.answer and not each.ended))
    @rule(data=st.data())
    def end(self, data):
        self._end(data.draw(st.sampled_from(self.those(lambda e: e.answer and not e.ended))))

    def _end(self, sent):
        self.attempts.end(sent.attempt, sent.answer.result, sent.answer.retry)
        sent.ended, self.settled = True, False

    @rule()
    def break_or_mend_the_store(self):
        self.broken = not self.broken
        self.sql(f"PRAGMA query_only={self.broken}")
        if not self.broken:
            self.store.probe()

    @rule()
    def settle(self):
        try:
            self.attempts.settle()
            self.settled = True
        except StoreError:
            assert self.broken

    @rule()
    def wait(self):
        self.now += RETRY_SECONDS

    @rule()
    def crash_and_restart(self):
        self.journal.close()
        self.boot()

    def check_earned(self, part, shown):
        if shown and shown.verdict == "pass":
            sent = self.latest[part]
            assert sent.ended
            assert sent.good
            assert shown.id == sent.answer.result.id
            assert shown.digest == digest(sent.source.samples)
            Line.passes_seen += 1

    @invariant()
    def only_an_earned_pass_shows(self):
        for part, sent in self.latest.items():
            found = self.attempts.outcome(("s", part))
            self.check_earned(part, found)
            if sent.ended and sent.answer.result.id:  # nor is an earned outcome withheld
                assert found.id == sent.answer.result.id
            if self.settled and not self.attempts.pending(("s", part)):
                self.check_earned(part, self.store.standing("s", part))
        panel = self.attempts.panel("s")
        self.check_earned(panel.result and panel.result.part, panel.result)
        assert panel.busy == len(self.those(lambda each: not each.ended))


@pytest.mark.parametrize("examples", [100, pytest.param(500, marks=pytest.mark.slow)])
def test_only_the_latest_attempt_can_pass_a_part(tmp_path, monkeypatch, examples):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no power is cut here
    with Plant(tmp_path) as plant:
        Line.plant, Line.passes_seen = plant, 0
        with plant.core.store.database.writing() as connection:
            connection.exec_driver_sql("PRAGMA synchronous=OFF")
        limits = settings(max_examples=examples, stateful_step_count=40)
        run_state_machine_as_test(Line, settings=limits)
    assert Line.passes_seen > examples


@pytest.fixture
def plant(tmp_path):
    with Plant(tmp_path) as plant:
        yield plant


@pytest.mark.parametrize("second", ["deadline", "bad option"])
def test_a_slow_pass_does_not_replace_a_newer_failure(plant, monkeypatch, second):
    catalog, inspector = plant.core.catalog, plant.core.inspector
    scoring, release, judge = threading.Event(), threading.Event(), catalog.judge

    def slowly(*arguments):
        scoring.set()
        release.wait(60)
        return judge(*arguments)

    async def race():
        first = asyncio.create_task(plant.send(fresh(), "A"))
        await until(scoring.is_set)
        if second == "deadline":
            await plant.send(fresh(), "A", deadline_ms=5)
        else:
            await inspector.fail(inspector.begin(Order("stub", part="A")), UsageError("bad"))
        release.set()
        return (await first).result

    monkeypatch.setattr(catalog, "judge", slowly)
    assert said(plant.run(race())) == "mixed_attempts"
    assert plant.look_up("A").verdict == inspector.panel("default").result.verdict == "undecided"
    plant.core.attempts.settle()
    stored = plant.core.store.standing("default", "A")
    assert stored is None or stored.verdict == "undecided"


@pytest.mark.parametrize("full", ["journal", "memory"])
def test_with_more_open_failures_than_it_can_track_every_older_pass_is_withheld(
    plant, monkeypatch, full
):
    parts = ["A", "B", "C", "D"]
    assert {plant.inspect(fresh(), part).verdict for part in parts} == {"pass"}
    store, path = plant.core.store, plant.data / "small"
    monkeypatch.setattr(module, "_MOST_UNSTORED", 2 if full == "memory" else 99)
    attempts = Attempts(store, Journal(path, 2 if full == "journal" else 9), [])
    for part in parts:
        attempt = attempts.begin(Order("stub", part=part))
        attempts.fail(attempt)
        attempts.end(attempt, attempt.blank())
    if full == "journal":
        attempts = Attempts(store, Journal(path, 2), [])
    for _ in range(2):
        found = [attempts.outcome(("default", part)) for part in parts]
        assert "pass" not in {each and each.verdict for each in found}
        attempts.settle()
    assert not any(store.standing("default", part) for part in parts)
    assert plant.inspect(fresh(), "E").id == attempts.outcome(("default", "E")).id


@pytest.mark.parametrize(
    ("closed", "rebooted", "stands"),
    [(True, True, True), (False, False, True), (False, True, False)],
)
def test_a_power_cut_withdraws_every_earlier_pass(plant, monkeypatch, closed, rebooted, stands):
    """It may have erased the journal's entry for an attempt that was under way."""
    passed, path = plant.inspect(fresh(), "A"), plant.data / "attempts"
    on_disk = path.read_bytes()
    plant.__exit__()
    if not closed:
        path.write_bytes(on_disk)
    if rebooted:
        monkeypatch.setattr(journal, "_boot_id", lambda: b"another boot id.")
    plant.__enter__()
    plant.restart()  # before the store has been told
    for _ in range(2):
        assert plant.look_up("A") == (passed if stands else None)
        plant.core.attempts.settle()
    assert plant.inspect(fresh(), "B") == plant.look_up("B")


def test_files_and_a_decoded_capture_take_one_road_and_subscribers_hear_of_each_once(plant):
    def broken(_):
        raise RuntimeError

    heard, capture, inspector = [], fresh(), plant.core.inspector
    with inspector.subscribed(broken), inspector.subscribed(heard.append):
        results = [plant.inspect(capture, "A"), plant.inspect(capture.tobytes(), "A")]
        results += [plant.inspect(capture.tobytes(), station="other"), plant.inspect(capture[:2])]
    plant.inspect(fresh())
    assert heard == [results[0], *results[2:]]  # the second was a retry
    assert list(map(said, results)) == ["pass", "pass", "pass", "wrong_shape"]
    assert results[0].score == results[2].score


def test_an_overtaken_copy_shares_its_retrys_result_unless_a_later_attempt_failed(plant):
    inspector, capture = plant.core.inspector, Capture(fresh())
    first, second, third, fourth = (inspector.begin(Order("stub", part="A")) for _ in range(4))
    result = plant.run(inspector.inspect(third, capture)).result
    assert plant.run(inspector.inspect(first, capture)).result == result
    plant.run(inspector.fail(fourth, StoreError("full")))
    assert said(plant.run(inspector.inspect(second, capture)).result) == "mixed_attempts"


def test_an_attempt_whose_adapter_gives_up_ends_undecided(plant):
    async def give_up():
        arriving = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(plant.core.inspector.inspect(Order("stub", part="A"), arriving))
        await until(lambda: plant.core.inspector.panel("default").busy)
        task.cancel()
        await asyncio.wait([task])

    plant.inspect(fresh(), "A")
    plant.run(give_up())
    assert plant.look_up("A").verdict == "undecided"
    assert plant.core.inspector.panel("default").busy == 0
