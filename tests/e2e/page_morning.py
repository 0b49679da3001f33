#!/usr/bin/python3
"""An operator's morning on the live page. page.bats has run the night's jobs: page_morning.py URL

With SCREENSHOTS set to a folder, it leaves pictures there.
"""

import datetime
import json
import os
import subprocess
import sys
import time
import zoneinfo
from pathlib import Path

from programs.browser import PATIENCE_S, Browser, Tab
from programs.tls_proxy import TlsProxy

EXPORT, POLL, BAD_SHARD, MERGE, CHATTY, LEAKY = 1, 2, 4, 5, 6, 7
ZONE = "Asia/Kolkata"
PROXY = TlsProxy(sys.argv[1])
TOKEN = Path("ops.token").read_text().strip()


def query(sql):
    answer = subprocess.run([os.environ["SANDBATCH"], "query", "--json", sql], check=True, stdout=subprocess.PIPE)
    return list(json.loads(answer.stdout).values())[0]


def picture(tab, name):
    if "SCREENSHOTS" in os.environ:
        tab.screenshot(Path(os.environ["SCREENSHOTS"], f"{name}.png"))


def visit(tab, address):
    """Loads the page afresh, as whoever is sent the address would."""
    tab.go("about:blank")
    tab.until("location.href === 'about:blank'")
    tab.go(address.replace("//", f"//any:{TOKEN}@"))
    tab.shows("#scope", "ops")


def go(tab, part):
    tab.value(f"location.hash = {part!r}")


def found(tab):
    return tab.value("$$('#found details').map((job) => Number(job.id.slice(6)))")


def finds(tab, text, ids):
    tab.type("#search", text)
    tab.until(f"!$('#found').hidden && !$('#found').innerText.includes('Searching') && "
              f"String($$('#found details').map((job) => job.id.slice(6))) === '{','.join(map(str, ids))}'")


def row(tab, section, text):
    return tab.until(f"$$('#{section} tr').find((row) => row.innerText.includes({text!r})).innerText")


def sees_the_night(tab):
    picture(tab, "overview")
    assert "1\xa0failed, 1\xa0skipped, 1\xa0succeeded" in row(tab, "runs", "shard"), tab.text("#runs")
    assert "$1.25" in row(tab, "runs", "job 1:") and "$1.25" in row(tab, "names", "fix-the-export")
    assert "$1.25" in tab.text("#spend")
    lost, stuck = row(tab, "schedules", "nightly_customer_export"), row(tab, "schedules", "poll")
    assert "✕✕" in lost and "failed" in lost and "export.yaml" in lost, lost
    assert "●–" in stuck and "running" in stuck and "Stuck" in stuck, stuck
    assert "leaky" in tab.text(f"#failures-{LEAKY}")

    utc = query(f"SELECT submitted_at FROM results WHERE id = {EXPORT}")
    local = datetime.datetime.fromisoformat(utc).astimezone(zoneinfo.ZoneInfo(ZONE))
    assert tab.text(f"#failures-{EXPORT} time") == f"{local:%Y-%m-%d %H:%M}" and "Asia/" in tab.text("#scope")


def reads_a_failure(tab):
    tab.click("#schedules .outcome.bad")
    tab.shows("#found .run", "Run 1 failed")
    tab.click(f"#found-{EXPORT} summary")
    tab.shows("#found [data-key=stderr]", "the cause in attempt 2\n1\n2\n")
    tab.shows("#found .diff", "sum.py")
    assert [tab.text("#found .removed"), tab.text("#found .added")] == [
        "-total = a - b\n", "+total = a + b  # <marquee>\\u202e\n"]
    assert "$1.25" in tab.text("#found .job dl") and "team=billing" in tab.text("#found .job dl")
    assert tab.value("$$('#found td a[download]').length") == 30
    tab.click("#found [data-attempt='1']")
    tab.shows("#found [data-key=stderr]", "the cause in attempt 1")

    address = tab.value("location.href")
    assert address == f"{PROXY.url}#run-1&job-{EXPORT}=1", address
    assert not tab.value(f"$$('a').some((anchor) => anchor.href.includes({TOKEN!r}))")
    visit(tab, address)
    tab.shows("#found [data-key=stderr]", "the cause in attempt 1")
    tab.shows("#found .diff", "sum.py")
    tab.value("$('#found').scrollIntoView()")
    picture(tab, "job")


def downloads(tab):
    folder = Path("downloads").resolve()
    tab.browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder), **tab.context)
    tab.click("#found a[download^=zz]")
    deadline = time.monotonic() + PATIENCE_S
    while not (files := list(folder.glob("zz*.bin"))):
        assert time.monotonic() < deadline, list(folder.glob("*"))
        time.sleep(0.1)
    assert files[0].read_bytes() == b"odd\0"


def reads_long_output(tab):
    go(tab, f"job-{CHATTY}")
    tab.shows("#found [data-key='end of stdout']", "the end")
    tab.click("#found [data-action=more]")
    tab.until("!$('#found [data-action=more]')")
    assert tab.value("$('#found [data-key=stdout]').textContent") == "".join(
        f"{n}\n" for n in range(1, 450001)) + "the end\n"
    tab.click("#found summary")
    tab.until("location.hash === ''")


def reads_cases(tab):
    judged = query("SELECT id FROM results WHERE name = 'judged'")
    go(tab, f"job-{judged}")
    tab.shows("#found", "Cases: 1 of 2 passed")
    assert tab.text("#found tbody tr").startswith("b\twrong_answer")


def searches(tab):
    lost = query("SELECT max(id) FROM results WHERE schedule = 'nightly_customer_export'")
    finds(tab, "customer_export", [lost, EXPORT])
    for text in "PART-28.csv", "team=billing", "the cause":
        finds(tab, text, [EXPORT])
    finds(tab, "heartbeat-", [POLL])
    go(tab, "find=shard&until=2020-01-01T00:00Z")
    tab.shows("#found", "No job matches")
    assert tab.value("$('#until').value") == "2020-01-01T05:30" and "shard" not in tab.text("#runs")
    tab.click("#times [data-hours='12']")
    tab.shows("#runs", "shard")
    tab.shows("#found", "in all")
    assert BAD_SHARD in found(tab) and "since=" in tab.value("location.hash")


def cancels_and_retries(tab):
    go(tab, f"status=running&job-{POLL}")
    log = "$('#found [data-key=stdout]')"
    tab.until(f"{log}.scrollTop > 0")
    before = tab.value(f"{log}.scrollTop = 30, {log}.textContent")
    after = tab.until(f"{log}.textContent.length > {len(before) + 1000} && {log}.textContent")
    assert after.startswith(before) and before.startswith("1\n2\n") and tab.value(f"{log}.scrollTop") == 30
    tab.click("#found [data-action=cancel]")
    tab.shows(f"#found-{POLL} summary", "cancelled")
    tab.shows("#found", "No job matches")

    go(tab, f"job-{BAD_SHARD}")
    tab.click(f"#found-{BAD_SHARD} [data-action=retry]")
    tab.shows("#found summary", f"retry of {BAD_SHARD}")
    tab.shows("#found summary", "failed")
    tab.value("history.back()")
    tab.shows(f"#found-{BAD_SHARD} dl", "retried as")


def resumes(tab):
    tab.click(f"#found-{BAD_SHARD} dl a")
    tab.click("#found [data-action=resume]")
    tab.until(f"$$('#found summary').some((line) => /skipped[^]*retry of {MERGE}/.test(line.innerText))")
    assert query("SELECT count(*) FROM results WHERE name = 'shard'") == 4


def approves_through_a_cut(tab):
    held = query("SELECT id FROM results WHERE name = 'fetch-prices'")
    tab.click(f"#held-{held} summary")
    tab.shows("#held", "What it runs")
    review = tab.text("#held")
    assert all(text in review for text in ("sent by\nada", "ticket=T-7", "setup\n", "memory 512M")), review
    picture(tab, "review")
    PROXY.cut = True
    tab.click("#held [data-action=approve]")
    tab.shows("#held", "The server does not answer")
    tab.shows("#trouble", "The server does not answer")
    PROXY.cut = False
    tab.until("!$('body').innerText.includes('does not answer')")
    tab.click("#held [data-action=approve]")
    tab.shows("#held", "approved by")


def fits_a_phone(tab):
    tab.resize(390, 844)
    visit(tab, f"{PROXY.url}/#run-1&job-{EXPORT}")
    tab.shows("#found .diff", "sum.py")
    beyond = tab.value("$$('header *, section *').filter((node) => node.getBoundingClientRect().right > 390 || "
                       "node.matches('#totals div, summary > *, .scroll') && node.scrollWidth > node.clientWidth + 1)"
                       ".map((node) => node.outerHTML.slice(0, 100))")
    assert beyond == [] and tab.value("document.documentElement.scrollWidth") == 390, beyond
    assert "exited" in tab.text(f"#failures-{EXPORT} summary")
    for part in "header", "#found", "#runs", "#schedules", "#failures", "#names":
        tab.value(f"$({part!r}).scrollIntoView()")
        picture(tab, f"phone-{part.strip('#')}")


def searches_the_report(tab):
    tab.go(Path("report.html").resolve().as_uri())
    tab.shows("h1", "report")
    for text in "PART-1.csv", "team=billing", f"#{EXPORT}":
        finds(tab, text, [EXPORT])
    finds(tab, "peak memory", [])  # a caption
    tab.shows("#found", "No job matches")


def main():
    with Browser(Path("browser").resolve(), f"--ignore-certificate-errors-spki-list={PROXY.key_digest}") as browser:
        tab = Tab(browser, "about:blank", width=1200, height=1100)
        tab.call("Emulation.setTimezoneOverride", timezoneId=ZONE)
        visit(tab, PROXY.url)
        for step in (sees_the_night, reads_a_failure, downloads, reads_long_output, reads_cases, searches,
                     cancels_and_retries, resumes, approves_through_a_cut, fits_a_phone, searches_the_report):
            step(tab)
            assert tab.value("$$('marquee').length") == 0
            assert not tab.errors(), tab.errors()
        assert PROXY.strays == []


if __name__ == "__main__":
    main()
