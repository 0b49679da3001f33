#!/usr/bin/python3
"""Uses the live page as a person would. page.bats has filled the store: page.py URL SERVER_PID"""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from programs.browser import Browser, Tab

URL, SERVER_PID = sys.argv[1], int(sys.argv[2])
RUNNING, APPROVED, REJECTED, FORGED, THEIRS, RARE = 1, 2, 3, 4, 5, 10
HOSTILE = "</script><marquee>\\u202e"


def sandbatch(*arguments):
    return subprocess.run([os.environ["SANDBATCH"], *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout


def job(number):
    return json.loads(sandbatch("show", "--json", number))


def open_as(browser, token, **size):
    tab = Tab(browser, URL.replace("//", f"//any:{Path(token + '.token').read_text().strip()}@"), **size)
    tab.shows("#scope", token)
    return tab


def search(tab, text, outcome):
    tab.type("#search", text)
    tab.shows("#found", outcome)
    return tab.value("$$('#found details').map((job) => Number(job.id.slice(6)))")


def await_refresh(tab):
    tab.until(f"$('#scope').innerText !== {json.dumps(tab.text('#scope'))}")


def shows_what_goes_on(tab):
    tab.shows("#running .last-line", "tick")
    tab.until(f"$('#running meter').value > {40 << 20}")  # memory is sampled, so it can lag behind the output
    assert tab.value("$('#running meter').value") < tab.value("$('#running meter').max") == 256 << 20
    assert tab.text("#totals").split()[:6] == ["1", "running", "0", "queued", "4", "held"], tab.text("#totals")
    assert "alive\t1 of 2" in tab.text("#workers"), tab.text("#workers")
    assert "nightly\t0 3 29 2 * UTC" in tab.text("#schedules"), tab.text("#schedules")
    assert "billing\tweekly" in tab.text("#schedules"), tab.text("#schedules")
    assert "llm\t12\t34,500" in tab.text("#spend"), tab.text("#spend")
    assert "the newest 1,000 jobs" in tab.text("#history") and "rare" not in tab.text("#failures")
    tab.click(f"#running-{RUNNING} summary")
    tab.shows("#running [data-key=stderr]", HOSTILE)
    assert tab.value("$('#running [data-key=stdout]').scrollTop") > 1000  # at its end


def searches_every_job(tab):
    assert search(tab, "ONE RARE", "1 job in all") == [RARE]
    assert search(tab, f"#{RARE}", "1 job in all") == [RARE]
    assert search(tab, "ada", "1 job in all") == [THEIRS]
    assert search(tab, "%", "No job matches") == []
    assert search(tab, "team=<marquee>", "1 job in all") == [RUNNING]
    assert search(tab, "1500", "2 jobs in all") == [1500, 1499]  # by its id, and by what it printed
    # The page asks until it has 50 more, and an answer has at most 50. So 99 take two steps, however slow the server.
    assert len(search(tab, "task-older", "Search older")) in range(50, 100)
    tab.click("#found button")
    tab.shows("#found", "99 jobs in all")


def keeps_the_readers_place(tab):
    tab.click("#search")
    tab.until("$('#running [data-key=stdout]').scrollTop = 30, $('#running [data-key=stdout]').scrollTop === 30")
    tab.value("$('#others .jobs').scrollTop = 200")
    log = tab.text("#running [data-key=stdout]")
    tab.until(f"$('#running [data-key=stdout]').innerText !== {json.dumps(log)}")
    assert tab.value("[document.activeElement.id, document.activeElement.value, $('#others .jobs').scrollTop, "
                     "$('#running [data-key=stdout]').scrollTop, $('#running details').open]") == [
                         "search", "task-older", 200, 30, True]


def decides_on_a_phone(tab):
    tab.resize(360, 740)
    for number, action, outcome in (APPROVED, "approve", "it ran"), (REJECTED, "reject", "not this one"):
        tab.click(f"#held-{number} summary")
        tab.shows(f"#held-{number}", "What it runs")
        assert f"# {HOSTILE}" in tab.text(f"#held-{number} pre") and "python" in tab.text(f"#held-{number}")
        assert tab.value("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
        tab.type(f"#held-{number} input", "fine" if action == "approve" else outcome)
        await_refresh(tab)
        tab.click(f"#held-{number} [data-action={action}]")
        tab.until(f"!$('#held-{number} .decision')")
        tab.shows(f"#held-{number}", outcome)  # where it was opened, although it is held no longer
    sandbatch("wait", APPROVED)  # its output shows before it has ended
    assert [job(APPROVED)["status"], job(REJECTED)["status"]] == ["succeeded", "rejected"]
    assert any("boss" in event["detail"] and "fine" in event["detail"]
               for event in job(APPROVED)["events"] if event["kind"] == "approved")
    assert tab.value("[$$('marquee').length, document.title, document.body.innerText.includes('\\u202e')]") == [
        0, "sandbatch", False]
    assert not tab.errors(), tab.errors()


class OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f'<iframe src="{URL}"></iframe>'
                         f'<form method=post action="{URL}/v1/jobs/{FORGED}/approve"><button>win</button>'.encode())

    def log_message(self, *_):
        pass


def refuses_another_site(tab):
    other = http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSite)
    threading.Thread(target=other.serve_forever, daemon=True).start()
    tab.go(f"http://127.0.0.1:{other.server_port}/")
    tab.until("document.readyState === 'complete' && $('iframe') !== null")
    assert tab.call("Page.getFrameTree")["frameTree"]["childFrames"][0]["frame"]["url"].startswith("chrome-error:")
    tab.click("button")
    assert tab.until("location.pathname.endsWith('approve') && "
                     "performance.getEntriesByType('navigation')[0].responseStatus") == 403
    assert job(FORGED)["status"] == "held"
    tab.go(URL)  # the browser did hold the token all along
    tab.shows("#scope", "boss")


def keeps_to_a_scope(tab):
    page = tab.text("body")
    assert "theirs" in page and "llm\t2\t500" in page, page
    assert not [word for word in ("marquee", "task-", "nightly", "Workers", "review-me") if word in page], page
    assert tab.text("#totals").split()[:6] == ["0", "running", "0", "queued", "1", "held"]
    assert search(tab, "held", "1 job in all") == [THEIRS]
    assert search(tab, str(RARE), "No job matches") == []
    assert search(tab, "tick", "No job matches") == []  # which another scope's job is printing
    tab.value("location.hash = 'run-1'")
    tab.shows("#found", "there is no run 1")
    tab.value(f"location.hash = 'job-{FORGED}'")
    tab.shows("#found", f"there is no job {FORGED}")
    assert buttons(tab, THEIRS) == ["Cancel"]
    await_refresh(tab)
    sandbatch("token", "rm", "ada")
    tab.type("#search", "x")  # so that another request than the next refresh is the first to be refused
    tab.shows("#trouble", "no longer accepted")


def buttons(tab, number):
    tab.click(f"#held-{number} summary")
    tab.shows(f"#held-{number}", "What it runs")
    return tab.value("$$('main button').map((button) => button.innerText)")


def outlasts_the_server(tab):
    tab.click(f"#running-{RUNNING} summary")
    sandbatch("cancel", RUNNING)
    tab.shows(f"#running-{RUNNING} summary", "cancelled")
    assert tab.value("$('#trouble').hidden")
    os.kill(SERVER_PID, signal.SIGTERM)
    tab.shows("#trouble", "The server does not answer. This is how things stood")
    assert not tab.errors(), tab.errors()


def main():
    with Browser(Path("browser").resolve()) as browser:
        tab = open_as(browser, "boss")
        for step in (shows_what_goes_on, searches_every_job, keeps_the_readers_place, decides_on_a_phone,
                     refuses_another_site):
            step(tab)
        tab.close()
        keeps_to_a_scope(tab := open_as(browser, "ada"))
        tab.close()
        assert buttons(tab := open_as(browser, "watcher"), FORGED) == []
        outlasts_the_server(tab)


if __name__ == "__main__":
    main()
