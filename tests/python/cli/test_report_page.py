"""The HTML report, in a real browser."""

import shutil

import pytest
from helpers.command_line import command
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

import stepwatch

HOSTILE = "</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def browser():
    # With both paths given, selenium downloads nothing.
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium, "install chromium"
    assert driver, "install chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for argument in (
        "--headless=new",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """The page of 3,000 steps of 100 ms, where the fetch for step 1,234 takes 20 s."""
    directory = tmp_path_factory.mktemp("page")
    clock = stepwatch._core.ScriptedClock()
    with stepwatch.Run(directory, sinks=[], _clock=clock) as run:
        for step in range(1, 3001):
            with run.phase("data"):
                clock.advance(20 if step == 1234 else 0)
            clock.advance(0.1)
            run.step(loss=2 + 10 / step, tokens=500, bytes=2000, lr=1 / step)
            if step % 1000 == 0:
                with run.phase(HOSTILE, pause=True) as phase:
                    clock.advance(1)
                    phase.add(loss=2.5, accuracy=step / 4000)
    command("report", directory, "--html", directory / "report.html")
    return (directory / "report.html").as_uri()


def visit(browser, address, width=1366, scheme="light"):
    metrics = {"width": width, "height": 1400, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get(address)
    assert browser.get_log("browser") == []


def texts(browser, selector):
    return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def tip_over(browser, selector):
    element = browser.find_element(By.CSS_SELECTOR, selector)
    ActionChains(browser, duration=0).move_to_element(element).perform()
    return browser.find_element(By.ID, "tip").text


def test_shows_the_verdict_and_every_chart_and_loads_nothing(browser, address):
    visit(browser, address)
    assert texts(browser, "h1") == ["1 sudden stall costs 6.3% of training time."]
    charts = browser.find_elements(By.CSS_SELECTOR, "svg:has(polyline, rect)")
    assert [chart.accessible_name for chart in charts] == [
        "Step time",
        "Loss",
        "Bits per byte",
        "Throughput",
        "lr",
        f"{HOSTILE}/accuracy",
        "Ranks over time",
    ]
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_hovering_gives_values(browser, address):
    visit(browser, address)
    assert tip_over(browser, "#step-time .mark") == "step time 20.1s at step 1234\n1. spike"
    assert tip_over(browser, ".bar [data-part=data]") == "data 20.0s (6.2%)"
    assert tip_over(browser, "#heat rect") == "data stall 0 a step\nrank 0\nsteps 2 to 32"
    browser.find_element(By.XPATH, "//button[.='step']").click()
    assert tip_over(browser, "#heat rect").startswith("step 100ms a step")


def test_a_phases_name_stays_text(browser, address):
    visit(browser, address)
    assert browser.find_elements(By.TAG_NAME, "img") == []
    assert f"{HOSTILE}/loss" in texts(browser, ".legend span")
    assert tip_over(browser, ".bar i:nth-child(4)").startswith(HOSTILE)


def test_follows_the_colour_scheme_and_its_button(browser, address):
    def is_dark():
        paper, ink = browser.execute_script(
            "const style = getComputedStyle(document.body);"
            "return [style.backgroundColor, style.color].map((c) => +c.match(/\\d+/)[0]);"
        )
        assert abs(paper - ink) > 180
        return paper < ink

    visit(browser, address, scheme="light")
    assert not is_dark()
    visit(browser, address, scheme="dark")
    assert is_dark()
    browser.find_element(By.ID, "theme").click()
    assert not is_dark()


@pytest.mark.parametrize("width", [420, 1280])
def test_fits_the_window(browser, address, width):
    visit(browser, address, width)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_draws_a_foreign_log_of_one_line(browser, tmp_path):
    (tmp_path / "log.csv").write_text("step,accuracy\n1,0.5\n")
    command("report", tmp_path / "log.csv", "--html", tmp_path / "report.html")
    visit(browser, (tmp_path / "report.html").as_uri())
    assert tip_over(browser, "svg") == "accuracy 0.5 at step 1"
