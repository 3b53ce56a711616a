import base64
import hashlib
import random

import pytest

from spoorkit.core.errors import DownloadError
from spoorkit.core.reporter import SILENT
from spoorkit.models.download import download
from tests.support.socks import run_socks_proxy

pytestmark = pytest.mark.usefixtures("empty_home")
CONTENT = random.Random(0).randbytes(300_000)
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def url(server):
    server.files["/model"] = CONTENT
    return f"{server.url}/model"


def break_off(server, url):
    server.cuts = [100_000, 0, 0, 0]
    with pytest.raises(DownloadError, match="cannot be reached"):
        download(url, SILENT)


def test_a_dropped_line_is_picked_up_where_it_broke(server, url):
    server.cuts = [100_000, 50_000]
    assert download(url, SILENT, CHECKSUM).read_bytes() == CONTENT
    download(url, SILENT, CHECKSUM)
    assert [asked for _, asked in server.requests] == [None, "bytes=100000-", "bytes=150000-"]


def test_a_later_command_goes_on_with_it(server, url):
    break_off(server, url)
    assert download(url, SILENT, CHECKSUM).read_bytes() == CONTENT
    assert server.requests[-1] == ("/model", "bytes=100000-")


def test_a_server_that_ignores_ranges(server, url):
    server.ranges, server.cuts = False, [100_000]
    assert download(url, SILENT).read_bytes() == CONTENT


def test_a_file_that_changed_meanwhile_is_not_spliced(server, url):
    break_off(server, url)
    server.files["/model"] = CONTENT[::-1]
    assert download(url, SILENT).read_bytes() == CONTENT[::-1]


def test_a_wrong_checksum_throws_the_file_away(server, url):
    server.files["/model"] = CONTENT[::-1]
    with pytest.raises(DownloadError, match="damaged"):
        download(url, SILENT, CHECKSUM)
    server.files["/model"] = CONTENT
    assert download(url, SILENT, CHECKSUM).read_bytes() == CONTENT


def test_the_servers_own_md5_is_checked(server, url):
    server.extra_headers = {"X-Goog-Hash": f"crc32c=AAAAAA==, md5={base64.b64encode(bytes(16)).decode()}"}
    with pytest.raises(DownloadError, match="damaged"):
        download(url, SILENT)


def test_a_networks_sign_in_page_is_not_taken_for_the_file(server, url):
    break_off(server, url)
    server.files["/model"], server.extra_headers = b"<h1>Welcome</h1>", {"Content-Type": "text/html"}
    with pytest.raises(DownloadError, match="a web page"):
        download(url, SILENT)
    server.files["/model"], server.extra_headers = CONTENT, {}
    assert download(url, SILENT).read_bytes() == CONTENT
    assert server.requests[-1] == ("/model", "bytes=100000-")


def test_a_download_has_a_limit(url, monkeypatch):
    monkeypatch.setattr("spoorkit.models.download.MAX_PACK_BYTES", len(CONTENT) - 1)
    with pytest.raises(DownloadError, match="larger than the limit"):
        download(url, SILENT)


@pytest.mark.parametrize("scheme", ["socks5h", "socks5", "socks"])
def test_downloads_through_a_socks_proxy(url, scheme, monkeypatch):
    with run_socks_proxy() as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{proxy.address}/")
        assert download(url.replace("127.0.0.1", "localhost"), SILENT, CHECKSUM).read_bytes() == CONTENT
    assert proxy.hosts == ["localhost"]


def test_unsupported_proxy_is_named(url, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:9")
    with pytest.raises(DownloadError, match=r"proxy.*socks4"):
        download(url, SILENT)


def test_cached_file_is_verified_too(url):
    download(url, SILENT)
    with pytest.raises(DownloadError, match="damaged"):
        download(url, SILENT, f"sha256:{'0' * 64}")
