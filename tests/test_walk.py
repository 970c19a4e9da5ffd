"""From an empty server to a served recipe in the console: two people, and a line that runs."""

import itertools
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

from browsing import button, drag, sign, tap_link
from inspectline_models.recipe import npy_bytes
from inspectline_training.simulators.cubes import simulate_cubes
from inspectline_training.simulators.panels import simulate_panels
from programs import Postgres, nginx
from support import COMMAND, Server, eventually

pytestmark, pytest_plugins = pytest.mark.slow, ["browsing"]
NORMAL = ("--teaching-priority", "normal")  # at idle, other tests could starve a training
TRAINING_MS = 300_000


@contextmanager
def running_line(url, parts):
    """Sends good parts, each with fresh noise, at four stations. Gives the answers so far."""
    answers, stop, rng = [], threading.Event(), np.random.default_rng(0)
    shots = [tifffile.imread(path) for path in sorted(parts.iterdir())]

    def send():
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
            for number, shot in enumerate(itertools.cycle(shots)):
                if stop.wait(0.02 if len(answers) < 12 else 0.4):
                    return
                body = npy_bytes(shot ^ rng.integers(0, 2, shot.shape, shot.dtype))
                query = {
                    "part": f"P{number}",
                    "station": f"cam{number % 4}",
                    "lot": "L1",
                    "layout": "chw",
                }
                answers.append(
                    http.post("/v1/recipes/lid/inspect", content=body, params=query).json()
                )

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield answers
        finally:
            stop.set()
    sending.result()


@pytest.fixture(params=["sqlite", "replicas"])
def site(request, tmp_path, teacher_weights):
    """An empty server's address, the parts, and the steps to train for."""
    (tmp_path / "recipes").mkdir()
    parts = tmp_path / "parts"
    with ExitStack() as stack:

        def serve(name, *options):
            server = Server(tmp_path / "recipes", tmp_path / name, *NORMAL, *options)
            return stack.enter_context(closing(server))

        if request.param == "sqlite":
            simulate_panels(parts, 0, 24, 16, 1.0, (56, 64))
            yield (
                serve("data", "--teacher-weights", teacher_weights, "--precision", "fp32").url,
                parts,
                20,
            )
            return
        simulate_cubes(parts, 0, 24, 16, (112, 28, 32), contrast=2.5)
        postgres = stack.enter_context(closing(Postgres()))
        store = (
            "--database",
            postgres.new_database(),
            "--objects",
            (tmp_path / "objects").as_uri(),
        )
        replicas = [serve(f"data{index}", *store, "--trainer", "off") for index in range(2)]
        command = [COMMAND, "recipe", "trainer", "--data", tmp_path / "trainer", *store, *NORMAL]
        trainer = stack.enter_context(subprocess.Popen(command))
        stack.callback(trainer.terminate)
        yield stack.enter_context(nginx(tmp_path, [each.port for each in replicas])), parts, 100


def test_two_people_teach_an_empty_server_while_its_line_runs(site, person, tmp_path):
    (url, parts, steps), ana, ben = site, person(), person()
    ana.goto(url)
    tap_link(ana, "Teach a product")
    button(ana, "New product").tap()
    ana.get_by_label("Name").fill("lid")
    button(ana, "Start collecting").tap()
    expect(ana.get_by_text("Collecting from the line")).to_be_visible()

    with running_line(url, parts / "fold1" / "good") as answers:
        dropped = shutil.copytree(parts / "fold0", tmp_path / "dropped")
        photo = min((dropped / "good").iterdir())
        shutil.copy(photo, photo.with_stem(f"{photo.stem}_mask"))
        ana.locator("input[webkitdirectory]").set_input_files(dropped)
        masks = 1 + len(list(dropped.glob("masks/**/*.*")))
        expect(ana.get_by_text(f"Left out: {masks} mask")).to_be_visible()
        button(ana, "Add").tap()
        expect(ana.get_by_text("Of 20: 20 added.")).to_be_visible()

        eventually(lambda: sum(each["error"] == "collecting" for each in answers) >= 12, 60)
        tap_link(ana, "2 Label")
        ana.locator(".tile button").first.click()
        ana.locator(".tile button").nth(5).click(modifiers=["Shift"])
        ben.goto(ana.url)
        button(ben, "Select none").tap()
        ben.locator(".tile button").first.tap()
        expect(ana.get_by_text("Mark 6 selected parts as:")).to_be_visible()
        held = []  # Ben is quicker, though Ana has tapped first
        ana.route("**/v1/labels", lambda route: held.append(route), times=1)
        button(ana, "Good").tap()
        button(ben, "defect").tap()
        expect(ben.locator("#toast")).to_contain_text("1 part: marked defect")
        eventually(lambda: ana.evaluate("1") and held)[0].continue_()
        expect(ana.locator("#toast")).to_contain_text("changed by someone else")
        ben.get_by_label("Show").select_option("defect")
        tap_link(ben, "Open P")
        button(ben, "Box a defect").tap()
        drag(ben, (0.2, 0.2), (0.4, 0.5))
        expect(ben.locator(".stage rect.boxed")).to_have_count(1)
        button(ben, "Good part").tap()
        expect(ben.locator(".stage rect.boxed")).to_have_count(0)

        tap_link(ana, "3 Region")
        drag(ana, (0.02, 0.02), (0.98, 0.98))
        expect(ana.get_by_text("1 outline.")).to_be_visible()
        ben.goto(f"{url}/#/teach?step=train")
        tap_link(ana, "4 Train")
        ana.get_by_label("For pictures").select_option("fast")
        ana.get_by_label("Steps").fill(str(steps))
        button(ana, "Train").tap()
        expect(button(ben, "Cancel")).to_be_visible()
        expect(button(ben, "Train")).to_be_disabled()
        expect(ana.locator("main h1")).to_have_text(
            re.compile("is done|failed"), timeout=TRAINING_MS
        )
        expect(ana.locator("main")).to_contain_text("It made version")

        ben.goto(f"{url}/#/teach?step=label")
        button(ben, "Select page").tap()
        button(ben, "Good").tap()
        tap_link(ana, "compare and promote")
        compared = ana.get_by_text("No version here was trained on these parts")
        expect(compared).to_be_visible(timeout=TRAINING_MS)
        tap_link(ben, "5 Promote")
        button(ben, "Promote").tap()
        button(ana, "Promote").tap()
        assert {each["verdict"] for each in answers} == {"undecided"}
        warned = ana.locator("dialog .notice").count() > 0  # so short a training may be a poor one
        sign(ana, "first recipe", warned)
        expect(ana.get_by_role("heading", name="is served")).to_be_visible()
        sign(ben, "me too", warned)
        expect(ben.locator("#toast")).to_contain_text("Not changed")
        eventually(
            lambda: len({each["station"] for each in answers if each["verdict"] == "pass"}) == 4, 60
        )

    assert {each.get("error") for each in answers} <= {None, "collecting", "unknown_recipe"}
    tap_link(ana, "Threshold")
    expect(ana.locator(".audit tbody tr")).to_contain_text(["Promoted", ": first recipe"])
    expect(ana.locator(".audit")).not_to_contain_text("me too")
    ben.goto(f"{url}/#/report?lot=L1")
    expect(ben.locator(".figure").first).to_have_text(str(len(answers)))
