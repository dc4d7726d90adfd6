"""The console's page about the server."""

import re

import numpy as np
from harness.console import MARKUP, PHONE


def test_server_lists_and_cancels_jobs(page, server):
    curl = server.curl
    voxels = np.zeros((128, 128, 128), "i2")
    curl.put("/v1/volumes/tank", {"spacing": [1, 1, 1], "origin": [0, 0, 0]}, body=voxels).ok()
    batch = {"width": 256, "height": 256, "orbit": {"from": 0, "to": 360, "count": 1000}}
    job = curl.post("/v1/volumes/tank/drr", batch, headers={"Prefer": "respond-async"}).ok().json
    page.wait_for("#jobs", job["id"])
    page.wait_for("#holdings", "tank")
    assert re.search(r"[\d.]+ MiB of [\d.]+ [MG]iB in use", page.read("#devices"))
    page.click("#jobs button")
    # A job that ended before the click is deleted by it.
    ends = {404, "cancelled"}
    page.wait_until(lambda: curl.get(f"/v1/jobs/{job['id']}").json["status"] in ends, "its end")
    page.wait_for("#jobs", "Cancel", gone=True)


def test_a_wrong_token_is_asked_for_again(page):
    page.evaluate("sessionStorage.clear()")
    for typed, asked in [("wrong", "Paste one"), (page.token, "was refused")]:
        page.wait_for("dialog", asked)
        page.type(typed)
        page.press("Enter")
    page.wait_until(lambda: page.evaluate("sessionStorage['raymill-token']") == page.token)
    page.wait_for("dialog", gone=True)
    assert "$RAYMILL_TOKEN" in page.read(".command")


def test_a_failed_jobs_message_stays_text_and_fits_a_phone(page, server):
    curl, path = server.curl, "/v1/drives/yard"
    curl.put(path).ok()
    curl.post(f"{path}/sweeps", {"world_from_lidar": np.eye(4)}, body=np.ones((9, 3), "f4")).ok()
    camera = {"width": 8, "height": 8, "K": np.eye(3), "camera_from_lidar": np.eye(4)}
    params = {"camera": camera, "per_camera": {"nobody": {}}}
    curl.post(f"{path}/depth", params, headers={"Prefer": "respond-async"}).ok()
    page.show("server", PHONE)
    page.wait_for("#jobs", "nobody")
    # The server checks names too early for markup to get into a job's message, so this puts it in.
    page.evaluate(f"""{{
      const parse = Response.prototype.text;
      Response.prototype.json = async function () {{
        return JSON.parse((await parse.call(this)).replaceAll("nobody", "{MARKUP}"));
      }};
    }}""")
    page.wait_for("#jobs", MARKUP)
    page.wait_for("#holdings", "1 drive")
