import raymill

from tests.integration.lending import CAMERA, MIB, assert_no_leak, local_server


def test_100_000_local_calls_leak_nothing():
    with local_server() as server:
        with raymill.Client(server.url) as client:
            client.put_rig("rig", camera=CAMERA)
        growth = assert_no_leak(server, calls=100_000)
    print(f"resident memory grew by {growth[0]:,} bytes in the server and {growth[1]:,} here")
    assert growth.max() < 3 * MIB  # 32 bytes a call, the least that malloc gives
