"""Prefect's UI in a real browser, on a laptop's screen."""

import base64
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def open_browser(user=None, password=None):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        context = browser.new_context(
            viewport={"width": 1280, "height": 800},
            http_credentials=user and {"username": user, "password": password},
        )
        if user:  # where the UI's login page leaves it
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            context.add_init_script(
                f"try {{ localStorage.setItem('prefect-password', '{token}') }} catch {{}}"
            )
        context.set_default_timeout(120_000)
        yield context.new_page()
        browser.close()


def visit(page, server, path):
    page.goto(f"{server.url.removesuffix('/api')}/v2/{path}")


def submit_form(page, server, deployment, *, tries=1, **boxes):
    """Only `serve` waits for a busy SQLite. A server that Prefect started answers 503, so it needs `tries`."""
    visit(page, server, f"deployments/deployment/{server.deployment(deployment)['id']}/run")
    for title, text in boxes.items():
        page.get_by_role("textbox", name=title).fill(text)
    assert 'type "None"' not in page.inner_text("body")
    page.get_by_role("button", name="Select Sandbox").click()
    page.get_by_role("option", name="process").click()
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()
    if created.value.status == 503 and tries > 1:
        return submit_form(page, server, deployment, tries=tries - 1, **boxes)
    assert created.value.ok, created.value.status
    run = created.value.json()["id"]
    page.goto("about:blank")  # an open page keeps the server busy
    return run
