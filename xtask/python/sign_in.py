"""Signs in to howdah through the test's provider in Chromium, and prints what the browser then shows, as JSON."""

import json
import shutil
import sys

from playwright.sync_api import sync_playwright

from drive_page import OFFLINE


def main(url: str, user: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.goto(url)
        page.get_by_role("link", name="Sign in").click()
        page.locator("[name=login]").fill(user)
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.get_by_role("link", name="Sign out").wait_for()
        page.wait_for_load_state()
        shown = {
            "url": page.url,
            "text": page.inner_text("body"),
            "is_styled": page.evaluate("getComputedStyle(document.querySelector('header')).display == 'flex'"),
        }
        page.get_by_role("link", name="Sign out").click()
        page.get_by_role("heading", name="Sign in to howdah").wait_for()
        print(json.dumps(shown))


if __name__ == "__main__":
    main(*sys.argv[1:])
