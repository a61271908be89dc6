"""Uses the page of `howdah demo` in Chromium, by mouse and by keyboard, and fails on anything amiss.

The arguments are the link that the demo prints, and a directory for a screenshot of each view.
"""

import re
import shutil
import sys
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def period(page: Page) -> tuple[int, int]:
    timeline = page.locator(".timeline")
    return int(timeline.get_attribute("data-from") or 0), int(timeline.get_attribute("data-to") or 0)


def press(page: Page, name: str) -> None:
    """Reaches a link with the Tab key alone, and follows it."""
    link = page.get_by_role("link", name=re.compile(name)).first
    for _ in range(200):
        page.keyboard.press("Tab")
        if link.evaluate("link => link === document.activeElement"):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    raise AssertionError(f"the keyboard does not reach {name}")


def zoom(page: Page) -> None:
    whole = period(page)
    chart = page.get_by_role("img", name="CPU over time")
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    assert box is not None
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 30)
    expect(page.locator(".caption").first).to_have_text("here")
    expect(page.locator("data").first).to_have_text(re.compile(r"^[\d.]+ %$"))
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 30)
    with page.expect_navigation():
        page.mouse.up()
    zoomed = period(page)
    shares = [(time - whole[0]) / (whole[1] - whole[0]) for time in zoomed]
    assert abs(shares[0] - 0.25) < 0.01 and abs(shares[1] - 0.5) < 0.01, shares

    shared = page.context.new_page()
    shared.goto(page.url)
    assert period(shared) == zoomed and shared.locator("path").count() == 4
    shared.close()
    press(page, "Zoom out")
    assert period(page)[0] < zoomed[0]
    press(page, "Reset")
    assert period(page) == whole


def sign_in(page: Page, link: str, shots: Path) -> None:
    """Opens a shared address in a browser that has no session, and gets there through the form."""
    root, token = link.split("?token=")
    shared = f"{root}applications?q=sales#main"
    page.goto(shared)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()
    assert page.evaluate("getComputedStyle(document.forms[0]).display") == "flex"
    page.screenshot(path=shots / "sign-in.png")
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("searchbox")).to_have_value("sales")
    assert page.url == shared, page.url
    assert [token in cookie["value"] for cookie in page.context.cookies()] == [False]


def tour(page: Page, shots: Path) -> None:
    def look(name: str) -> None:
        for file, width in [(f"{name}-phone", 390), (name, 1360)]:
            page.set_viewport_size({"width": width, "height": 1000})
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{file} is too wide"
            page.screenshot(path=shots / f"{file}.png", full_page=name == "application")

    expect(page.get_by_text("Plan changed: The join with items").first).to_be_visible()
    look("start")
    page.get_by_role("searchbox").fill("SALES")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    look("applications")
    press(page, "sales-by-shop")
    slow_night = page.url
    press(page, "^sales-by-shop$")
    assert page.locator(".trend a").count() == 7
    look("workload")
    press(page, ": failed")
    expect(page.get_by_role("heading", name="Bad data")).to_be_visible()
    look("failed")
    page.go_back()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("cell", name="Shuffle")).to_be_visible()
    look("comparison")
    page.goto(slow_night)
    expect(page.get_by_role("heading", name="Plan changed")).to_be_visible()
    expect(page.get_by_role("link", name="AQEShuffleRead → WriteFiles").first).to_be_visible()
    expect(page.get_by_text("$anonfun")).to_have_count(0)
    look("application")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 21, 29)"
    look("dark")
    page.emulate_media(color_scheme="light")
    zoom(page)

    press(page, "^Stages$")
    press(page, "^Took$")
    press(page, "^Took ↓$")
    press(page, "^Took ↑$")
    page.locator("tbody a").first.click()
    expect(page.get_by_role("heading", name="By executor")).to_be_visible()
    look("stage")
    stage = page.url
    press(page, "executor . on")
    look("task")
    page.goto(stage)
    press(page, "SQL plan")
    expect(page.locator(".graph .odd", has_text="SortMergeJoin").first).to_be_attached()
    look("plan")
    page.goto(stage)
    press(page, r"^Job \d")
    expect(page.get_by_role("group", name="The stages of the job")).to_be_visible()
    look("job")
    for tab in ["Jobs", "Stages", "Executors", "Environment", "Logs"]:
        press(page, f"^{tab}$")
        look(tab.lower())

    press(page, "^Hosts$")
    look("cluster")
    press(page, "^worker1$")
    assert page.locator(".chart path").count() >= 16
    look("host")
    press(page, "^YARN$")
    expect(page.get_by_text("No resourcemanager has reported.").first).to_be_visible()
    look("yarn")
    press(page, "^Metrics$")
    press(page, "^cpu_user$")
    assert page.locator("path").count() == 1
    look("explorer")
    press(page, "^SQL$")
    page.get_by_role("textbox").fill("SELECT host, count(*) AS tasks\nFROM tasks GROUP BY host")
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")
    expect(page.get_by_role("cell", name="worker1")).to_be_visible()
    look("sql")


def main() -> None:
    link, shots = sys.argv[1:]
    complaints: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_context(viewport={"width": 1360, "height": 1000}).new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("requestfailed", lambda request: complaints.append(f"{request.url} failed"))
        page.goto(link)
        tour(page, Path(shots))
        sign_in(browser.new_context().new_page(), link, Path(shots))
    assert not complaints, complaints


if __name__ == "__main__":
    main()
