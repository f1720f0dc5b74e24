"""The HTML report, in headless Chromium."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

LAPTOP, PHONE = 1280, 360
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # Chromium refuses to start as root with its sandbox on.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector, text=""):
        script = """const [selector, text] = arguments;
            return [...document.querySelectorAll(selector)].find(e => e.textContent.includes(text))"""
        found = self.driver.execute_script(script, selector, text)
        assert found, f"no {selector} with {text!r} among {self.texts(selector)}"
        return found

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def click(self, selector, text=""):
        element = self.find(selector, text)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def press(self, *keys):
        for key in keys:
            self.driver.switch_to.active_element.send_keys(key)

    def paths(self):
        return self.texts(".holder .path")

    def requests(self):
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        urls = {
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        }
        return {url for url in urls if not url.startswith(("data:", "chrome:"))}


@pytest.fixture(scope="module")
def driver():
    if not shutil.which("chromedriver"):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="module")
def page_file(heapscope, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("pages"), {}

    def make(*arguments):
        if arguments not in files:
            files[arguments] = folder / f"{len(files)}.html"
            heapscope.run(*arguments, "-o", files[arguments])
        return files[arguments]

    return make


@pytest.fixture
def open_page(driver, page_file):
    """Opens a command's page. Whatever a test then does, the page must log nothing and fetch nothing."""
    page, opened = Page(driver), set()
    driver.get("about:blank")
    page.requests()

    def open_it(*arguments, width=LAPTOP):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        opened.add(page_file(*arguments).as_uri())
        driver.get(page_file(*arguments).as_uri())
        # Charts are drawn once their width is known.
        driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        return page

    yield open_it
    assert driver.get_log("browser") == []
    assert page.requests() == opened


@pytest.fixture
def leak(open_page, dumps):
    return open_page("core", dumps.after)


def test_the_finding_comes_first_and_leads_to_its_holder(leak):
    assert leak.texts("h2")[0] == "Findings"
    assert "detach()" in leak.find(".finding", "trainer.losses").text
    leak.click(".finding button", "Look inside")
    detail = leak.find(".detail").text
    assert "TanhBackward0" in detail
    assert "3,001" in detail
    assert "".join(leak.texts(".chain:first-child code")) == "__main__.trainer.losses"


def test_switching_the_measure_reorders_chart_and_table(leak):
    leak.click(".measure", "Graph nodes")
    assert leak.paths()[0] == "__main__.trainer.losses"
    assert not any("features" in text for text in leak.texts(".cell"))
    leak.click(".measure", "Tensors on cpu")
    assert leak.paths()[0] == "__main__.trainer.cache['features']"
    assert "24 MiB" in leak.find(".cell", "features").get_attribute("aria-label")


def test_zooming_narrows_the_table_and_the_breadcrumb_leads_back(leak):
    leak.click(".measure", "Tensors on cpu")
    everything = leak.paths()
    leak.click(".cell", ".cache")
    assert "".join(leak.texts(".crumbs .step")) == "__main__.trainer.cache"
    assert leak.paths() == ["__main__.trainer.cache['features']", "__main__.trainer.cache['labels']"]
    features, labels = (leak.find(".cell", name).size["height"] for name in ("features", "labels"))
    assert features / labels == pytest.approx(8, rel=0.05)
    leak.click(".crumbs button", "All holders")
    assert leak.paths() == everything


def test_a_few_of_many_equal_items_are_not_drawn(leak):
    leak.click(".measure", "Tensors on cpu")
    leak.press("/", "features")
    assert leak.texts(".cell .name") == ["__main__.trainer.cache['features']"]


def test_search_filters_chart_and_table(leak):
    leak.click(".measure", "Tensors on cpu")
    leak.press("/", "['LABELS']")
    assert leak.paths() == ["__main__.trainer.cache['labels']"]
    assert len(leak.texts(".cell")) == 1
    leak.press("nothing")
    assert leak.paths() == []
    assert leak.find("[role=status]").text.startswith("0 holders")


def test_rows_sort_open_and_close(leak):
    leak.click(".measure", "Tensors on cpu")
    leak.click(".holder", "features")
    assert "float32[262144]" in leak.find(".detail").text.replace(",", "")
    leak.click(".holder", "features")
    assert leak.texts(".detail") == []
    largest = leak.paths()[0]
    leak.click(".sort", "Tensors on cpu")
    assert largest not in leak.paths()[:3]


def test_the_keyboard_alone_zooms_in_and_out(leak):
    leak.click(".measure", "Tensors on cpu")
    leak.press("/", Keys.TAB, Keys.TAB, Keys.ARROW_RIGHT)
    chosen = leak.driver.switch_to.active_element.get_attribute("aria-label").split(", ")[0]
    leak.press(Keys.ENTER)
    assert "".join(leak.texts(".crumbs .step")) == chosen != "__main__"
    leak.press(Keys.ESCAPE, Keys.ESCAPE)
    assert leak.texts(".crumbs .step") == []


def test_hostile_names_are_only_text(leak):
    leak.click(".measure", "Tensors on cpu")
    for name in ("</script><script>window.broken=1", "<img src=x", "缓存é", "hostile3"):
        leak.click(".holder", name)
    assert len(leak.texts(".detail")) == 4
    assert len(leak.find(".detail .path", "kkkk").text) < 2100
    assert leak.texts("main img, main script, main b") == []
    assert leak.driver.execute_script("return window.broken") is None


def test_the_policy_stops_a_script_that_got_in(driver, page_file, dumps, tmp_path):
    page = page_file("core", dumps.after).read_text()
    (tmp_path / "page.html").write_text(page.replace("<main>", "<script>window.broken=1</script><main>"))
    driver.get((tmp_path / "page.html").as_uri())
    assert driver.execute_script("return window.broken") is None
    assert "Content Security Policy" in driver.get_log("browser")[0]["message"]


def test_the_theme_switches(leak):
    def background():
        return leak.driver.find_element(By.TAG_NAME, "body").value_of_css_property("background-color")

    before = background()
    leak.click("#theme")
    WebDriverWait(leak.driver, 30).until(lambda _: background() != before)


def test_a_diff_shows_what_grew_and_plots_it(open_page, dumps):
    page = open_page("diff", dumps.before, dumps.after)
    assert "trainer.losses" in page.texts("#growth tbody tr")[0]
    assert "+3,000 items" in page.texts("#growth tbody tr")[0]
    assert len(page.texts(".series.graph_nodes circle")) == 2


def test_a_job_opens_on_its_outlier(open_page, ranks):
    page = open_page("core", ranks)
    assert page.find(".facts").text.startswith("rank 1")
    page.find("#ranks .path", "__main__.batches")
    page.click(".rank", "rank 0")
    assert page.find(".facts").text.startswith("rank 0")


def test_a_job_of_one_process_has_no_table_of_ranks(heapscope, open_page, ranks, tmp_path):
    shutil.copy(ranks / "rank1.dump", tmp_path)
    assert open_page("core", tmp_path).texts("h2")[0] == "Findings"
    assert "(pid " in heapscope.run("core", tmp_path).stdout.splitlines()[0]


def test_show_has_a_page(open_page, dumps):
    assert "TanhBackward0" in open_page("show", dumps.after, "__main__.trainer.losses").find(".detail").text


def test_nothing_overflows_a_phone(open_page, dumps, ranks):
    for arguments, name in ((("diff", dumps.before, dumps.after), "hostile3"), (("core", ranks), "batches")):
        page = open_page(*arguments, width=PHONE)
        page.click(".measure")
        page.click(".holder", name)
        assert page.driver.execute_script("return document.documentElement.scrollWidth") <= PHONE


def test_layers_open_and_unfold(heapscope, start_job, one_python, open_page, tmp_path):
    source = """
        import torch
        from torch import nn
        model = nn.Sequential(*(nn.Sequential(nn.Linear(1024, 1024), nn.Tanh()) for _ in range(6)))
        loss = model(torch.ones(256, 1024)).sum()
    """
    heapscope.run("dump", start_job(one_python, source).pid, "-o", tmp_path / "dump")
    page = open_page("core", tmp_path / "dump")
    assert "6 \N{MULTIPLICATION SIGN} Sequential" in page.find(".layer", "[*]").text
    page.click(".layers .measure", "Each layer")
    assert page.find(".layer", "[5]").is_displayed()
    page.click(".layers .toggle", "model")
    assert len(page.texts(".layer")) == 1
