"""Tubes' spectra beside SpekPy's, at settings that the model was not fitted to."""

import itertools

import numpy as np
import pytest
from harness import Server

FILTERS = [{"Al": 1.2}, {"Al": 2}, {"Al": 3.5}, {"Al": 10}, {"Al": 2.7, "Cu": 0.3}]
FILTERS += [{"Al": 1, "Cu": 0.6}, {"Al": 3, "Sn": 0.25}, {"Al": 2, "Ti": 0.9}]


def test_half_value_layers_and_mean_energies_agree():
    spekpy = pytest.importorskip("spekpy")
    errors = []
    with Server() as server:
        air = np.full((2, 2, 2), -1000, np.int16)
        server.curl.put("/v1/volumes/air", {"spacing": 1, "origin": [0, 0, 0]}, body=air).ok()
        for kvp, angle in itertools.product((33, 50, 70, 85, 105, 130, 145), (7, 11, 16, 25)):
            bare = spekpy.Spek(kvp=kvp, th=angle)
            for filtration in FILTERS:
                peer = spekpy.Spek.clone(bare).multi_filter(list(filtration.items()))
                tube = {"kvp": kvp, "anode_angle": angle, "filtration": filtration}
                params = {"width": 1, "height": 1, "spectrum": tube}
                made = server.curl.post("/v1/volumes/air/drr", params).summary["spectrum"]
                ours = np.array([made["half_value_layer"], made["mean_energy"]])
                errors.append(np.abs(ours / [peer.get_hvl1(), peer.get_emean()] - 1))
    print(f"mean errors {np.mean(errors, 0)}, largest {np.max(errors, 0)}")
    assert (np.max(errors, 0) < [0.05, 0.02]).all()
