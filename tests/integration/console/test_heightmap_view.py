"""The console's heightmap view."""

import numpy as np


def test_heightmap_follows_its_observations(page, server, tmp_path):
    page.click(".sample")
    page.wait_for(".caption", "5 observations")
    page.wait_until_idle()
    of_five = page.pixels()
    page.click("[aria-label='Remove survey-2']")
    page.wait_for(".caption", "4 observations")
    page.wait_until_idle()
    assert server.curl.get("/v1/heightmaps/town/observations/survey-2").status == 404
    assert not np.array_equal(page.pixels(), of_five)
    page.check_png_command(tmp_path)
