"""The console's page about the server."""

import re

import numpy as np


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
    page.wait_for("#jobs", "Cancel", gone=True)
    after = curl.get(f"/v1/jobs/{job['id']}")
    assert after.status == 404 or after.json["status"] == "cancelled"
