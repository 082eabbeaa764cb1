"""`report --html`, in a real browser."""

import json
import os
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from support import ROOT, eventually, recorded
from test_import import make_trace

from devtool import environment

MARKUP = "</script><img src=x onerror=alert(1)><b>&amp;%{x}<!--@text@"
JOB = f"""
    import queue, threading, time, warnings, stallwatch
    name, items = {MARKUP!r}, queue.Queue(4)
    def feed():
        for step in range(150):
            items.put(step)
    threading.Thread(target=feed).start()
    stallwatch.stage(name)
    warnings.warn(name)
    for _ in range(150):
        step = items.get()
        time.sleep(0.01)
        stallwatch.log(**{{name: step, "score": float("nan") if step == 70 else step * step}}, step=step)
"""


@pytest.fixture(scope="module")
def browser():
    folder = environment.browser()
    options = webdriver.FirefoxOptions()
    options.binary_location = str(folder / "FirefoxApp" / "firefox")
    options.add_argument("--headless")
    variables = {**os.environ, "LD_LIBRARY_PATH": str(folder.parent / "lib")}
    driver = webdriver.Firefox(options, webdriver.FirefoxService(str(folder / "geckodriver"), env=variables))
    driver.set_window_size(1200, 3000)
    yield driver
    driver.quit()


def stored_run(pattern):
    return max(path.parent for path in (Path(__file__).parent / "recorded").glob(f"{pattern}/*/*.summary"))


def phase_traces(sections, browser):
    chart = sections["Over time"].find_element(By.CLASS_NAME, "chart")
    return {trace["name"]: trace for trace in browser.execute_script("return arguments[0].data", chart)}


def open_page(sw, browser, *run):
    assert sw("report", *run, "--html", "page.html").returncode == 0
    browser.get((sw.folder / "page.html").as_uri())
    charts = browser.find_elements(By.CLASS_NAME, "chart")
    eventually(lambda: len(browser.find_elements(By.CSS_SELECTOR, ".chart .plot-container")) >= len(charts))
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    return {each.find_element(By.TAG_NAME, "h2").text: each for each in browser.find_elements(By.TAG_NAME, "section")}


@recorded
def test_the_page_shows_markup_as_text_and_its_charts_hover_and_zoom(sw, browser):
    assert sw("run", "--price", "2", "--name", "<i>&run", "--", "python", sw.script(JOB)).returncode == 0
    sections = open_page(sw, browser)
    assert browser.title == "<i>&run · stallwatch"
    assert browser.find_element(By.TAG_NAME, "h1").text == sw.report()["verdict"]["summary"]
    assert browser.find_elements(By.CSS_SELECTOR, "img, i, h1 b, td b, svg a") == []
    for title in ("Stages", "Hot lines", "Over time", "Metrics", "Messages"):
        assert MARKUP in sections[title].get_attribute("textContent"), title
    assert "$2.00" in sections["Cost"].text
    assert "peak RSS" in sections["Memory"].text
    assert len(sections["Stages"].find_elements(By.CSS_SELECTOR, ".graph .limit")) == 1

    sections["Metrics"].find_element(By.CSS_SELECTOR, "[type=search]").send_keys("score")
    eventually(lambda: len(sections["Metrics"].find_elements(By.CLASS_NAME, "nsewdrag")) > 0)
    (chart,) = sections["Metrics"].find_elements(By.CLASS_NAME, "chart")
    assert browser.execute_script("return arguments[0].data.at(-1).x", chart) == [70]
    webdriver.ActionChains(browser).move_to_element(chart).move_by_offset(100, 0).perform()
    eventually(lambda: "score" in chart.find_element(By.CLASS_NAME, "hoverlayer").get_attribute("textContent"))
    webdriver.ActionChains(browser).click_and_hold().move_by_offset(50, 0).move_by_offset(50, 0).release().perform()
    eventually(lambda: browser.execute_script("return arguments[0].layout.xaxis.range[0]", chart) > 75)


def test_the_page_of_a_trace_has_its_kernels_and_that_of_a_log_its_unknowns(sw, browser):
    (sw.folder / "trace.json").write_text(json.dumps(make_trace(0)))
    assert sw("import", "trace.json").returncode == 0
    assert sw.report()["kernels"][0]["name"] in open_page(sw, browser)["Kernels"].text
    (sw.folder / "log.csv").write_text("epoch,loss,val_loss\n0,2,3\n1,1,2\n")
    assert sw("import", "log.csv").returncode == 0
    assert [sw("report", "--html", mistaken).returncode for mistaken in ("log.csv", "log")] == [2, 2]
    sections = open_page(sw, browser)
    assert "loss: 1, eval_loss: 2" in sections["Metrics"].text
    assert sw.report()["quality"]["not_checked"][0]["what"] in sections["Not checked"].text
    assert "unknown\nwall time" in browser.find_element(By.CLASS_NAME, "figures").text


def test_the_page_has_generation_maps_compiles_and_a_profile(sw, browser):
    for recording, section, words in (
        ("generation/a_cache_that_is_off_*", "Generation", "to the first token"),
        ("maps/a_slow_map_before_*", "Maps", "map(signature)"),
        ("jax/a_step_that_compiles_*", "Compiles", "shapes change"),
    ):
        assert words in open_page(sw, browser, stored_run(recording))[section].text
    sections = open_page(sw, browser, ROOT / "tests" / "gpu" / "h200" / "resnet18")
    (profile,) = (
        each for name, each in sections.items() if "aten::convolution_backward" in each.text and name != "Kernels"
    )
    assert any("layer1" in each.text for each in profile.find_elements(By.CSS_SELECTOR, ".icicle text"))


def test_a_training_page_has_its_start_up_its_fix_and_the_same_colours_as_any_other(sw, browser):
    slow_start = phase_traces(open_page(sw, browser, stored_run("findings/a_planted_*.a-slow-set-up")), browser)
    startup = slow_start["startup"]
    assert (startup["x"][0], {share for at, share in zip(startup["x"], startup["y"], strict=True) if at < 4}) == (
        0,
        {100},
    )

    run = stored_run("frameworks/a_resumed_trainer_*")
    sections = open_page(sw, browser, run)
    trainer = phase_traces(sections, browser)
    assert set(trainer) > set(slow_start)
    assert all(trainer[name]["fillcolor"] == trace["fillcolor"] for name, trace in slow_start.items())
    assert len({trace["fillcolor"] for trace in trainer.values()}) == len(trainer)
    report = json.loads(sw("report", run, "--json").stdout)
    assert report["fixes"][0]["code"] in sections["Fixes"].text
    assert "%" not in browser.find_element(By.CSS_SELECTOR, "dd code").find_element(By.XPATH, "..").text
    charted = [title.text for title in sections["Metrics"].find_elements(By.TAG_NAME, "h3")]
    assert not any("train_runtime" in title for title in charted)
    assert "train_runtime" in sections["Metrics"].find_element(By.TAG_NAME, "table").text


def test_the_page_of_a_failed_job_starts_with_the_whole_error(sw, browser):
    job = sw.script("class Text(str): pass\nraise ValueError(Text('<b>first\\n  ' + 'long ' * 400 + '\\nlast'))")
    assert sw("run", "--", "python", job).returncode == 1
    assert not {"Fixes", "Other findings"} & set(open_page(sw, browser))
    error = browser.find_element(By.CSS_SELECTOR, "h1.danger + pre").get_attribute("textContent")
    assert f"ValueError: <b>first\n  {'long ' * 400}\nlast" in error
