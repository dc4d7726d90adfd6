import subprocess
from pathlib import Path

from harness import BIN

from tests.integration.client_support import compile_against_library, token_of, user_environment

OK, LOCAL_FAULT, REFUSED = 0, 1, 4


def test_a_program_built_from_an_installed_prefix(curl, tmp_path):
    compile_against_library(Path(__file__).with_name("client_program.c"), tmp_path / "program")
    environment = user_environment(RAYMILL_URL=curl.url, RAYMILL_TOKEN=token_of(curl))
    printed = subprocess.check_output([tmp_path / "program"], env=environment, text=True)
    wanted = [
        f"raw|{OK}|201|",
        f"form|{OK}|200|",
        f"missing|{LOCAL_FAULT}|0|cannot read missing.nii: No such file",
        f"direct|{OK}|200|10.0000",  # 20 mm of water at 0.5 a millimetre
        f"queued|{OK}|200|10.0000",
        f"dropped|{REFUSED}|0|there is no job",
        f"typo|{REFUSED}|422|'widht' is an unknown parameter",
        f"header|{LOCAL_FAULT}|0|Idempotency-Key",
        f"delete|{OK}|204|",
    ]
    lines = printed.splitlines()
    assert [line[: len(start)] for line, start in zip(lines, wanted, strict=True)] == wanted

    symbols = ["nm", "-D", "--defined-only", "-j", BIN.parent / "lib/libraymill-client.so"]
    assert all(name.startswith(b"raymill_") for name in subprocess.check_output(symbols).split())
