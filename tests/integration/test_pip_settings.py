"""What works in pip works in the lab, against indexes and proxies on loopback.

Most tests run for a pin, which the lab fetches itself, and for a loose line, which uv chooses for.
"""

import hashlib

import pytest
import trustme

from package_index import Index, Proxy
from support import freeze, write
from tlslab.base.errors import LabError
from tlslab.environments.locking import Locker
from tlslab.environments.unavailable import Unavailable, Unreachable
from tlslab.spec.cell import Recipe
from tlslab.spec.requirements import read_freeze

DAY = "2024-01-01"
TOKEN = "dummy-token-4f9c2a7e"
PRIVATE = {"private": "1.0"}

pinned_or_loose = pytest.mark.parametrize("line", ["private==1.0", "private"])


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        server.sha256 = server.add("private 1.0", DAY)
        yield server


@pytest.fixture
def other(tmp_path):
    with Index(tmp_path / "other") as server:
        server.add("public 1.0", DAY)
        yield server


@pytest.fixture
def company(tmp_path):
    """An index on HTTPS, under a CA of its own."""
    authority = trustme.CA()
    with Index(tmp_path / "company", certificate=authority.issue_cert("127.0.0.1", "index.test")) as server:
        server.add("private 1.0", DAY)
        server.ca = tmp_path / "ca.pem"
        authority.cert_pem.write_to_path(server.ca)
        yield server


@pytest.fixture
def lock(downloads, tmp_path, monkeypatch):
    """Locks a requirements file of these lines, with these variables set."""

    def make(*lines, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        found = read_freeze([freeze(tmp_path, *lines)])
        asked = tuple(found.requirements), tuple(found.constraints)
        return Locker(downloads()).lock(Recipe("3.12.1", None, *asked, indexes=found.indexes))

    return make


@pinned_or_loose
@pytest.mark.parametrize("login", [TOKEN, "me:p@ss$word"])
def test_a_log_in_may_be_a_bare_token_or_hold_a_dollar(lock, index, line, login):
    index.login = login
    assert lock(f"-i {index.url_with(login.replace('@', '%40'))}", line, word="no").packages == PRIVATE


@pinned_or_loose
def test_a_log_in_may_come_from_netrc(lock, index, line, tmp_path):
    index.login = "me:dummy-secret"
    netrc = write(tmp_path / "netrc", "machine 127.0.0.1 login me password dummy-secret\n")
    assert lock(line, PIP_INDEX_URL=index.url, NETRC=netrc).packages == PRIVATE


def test_a_refused_log_in_is_named(lock, index):
    index.login = TOKEN
    with pytest.raises(Unreachable, match="answered 401"):
        lock(f"-i {index.url_with('wrong')}", "private==1.0")


def test_variables_are_expanded_in_options_and_in_pins(lock, index):
    index.login = TOKEN
    lines = [f"-i {index.url_with('${SECRET}')}", "private==${VERSION}"]
    assert lock(*lines, SECRET=TOKEN, VERSION="1.0").packages == PRIVATE


@pytest.mark.parametrize("pin", ["==1.0", ""])
@pytest.mark.parametrize("is_main", [True, False])
def test_an_index_may_answer_403_for_what_it_lacks(lock, index, other, pin, is_main):
    index.absent = 403
    main, extra = (index, other) if is_main else (other, index)
    made = lock(f"-i {main.url}", f"--extra-index-url {extra.url}", f"public{pin}", f"private{pin}")
    assert made.packages == PRIVATE | {"public": "1.0"}


@pinned_or_loose
def test_an_extra_index_that_is_down_is_passed_over(lock, index, other, line, capsys):
    other.is_down = True
    assert lock(f"-i {index.url}", f"--extra-index-url {other.url}", line).packages == PRIVATE
    assert "answered 410, so it is left out" in capsys.readouterr().err


@pinned_or_loose
def test_a_busy_index_is_asked_again(lock, index, line):
    index.busy_answers = 1
    assert lock(f"-i {index.url}", line).packages == PRIVATE


def test_settings_have_pips_precedence(lock, index, other, tmp_path):
    config = f"[install]\nindex-url = {index.url}\n[global]\nindex-url = {other.url}\nquiet = 3\n"
    assert lock("private==1.0", PIP_CONFIG_FILE=write(tmp_path / "pip.conf", config)).packages == PRIVATE
    with pytest.raises(Unavailable, match="no such project"):
        lock("private==1.0", PIP_INDEX_URL=other.url)
    assert lock(f"-i {index.url}", "private==1.0").packages == PRIVATE


@pinned_or_loose
@pytest.mark.parametrize("place", ["index", "./index/", "index/private-1.0-py2.py3-none-any.whl"])
def test_a_relative_find_links_begins_at_the_file_and_no_index_asks_none(lock, index, other, line, place):
    assert lock("--no-index", f"-f {place}", line, PIP_INDEX_URL=other.url).packages == PRIVATE
    assert not other.asked


@pinned_or_loose
def test_a_place_for_links_that_is_not_there_is_passed_over(lock, index, other, line):
    assert lock(f"-i {index.url}", "-f absent", f"-f {other.url}/absent", line).packages == PRIVATE


def test_no_index_is_named_as_the_cause(lock, index):
    with pytest.raises(Unavailable, match="--no-index is set"):
        lock("--no-index", "private==1.0", PIP_INDEX_URL=index.url)


def test_a_wheel_may_be_named_by_its_path_or_its_url(lock, index, other):
    url = other.url.replace("simple", "files/public-1.0-py2.py3-none-any.whl")
    made = lock("--no-index", str(next(index.folder.iterdir())), f"public @ {url}")
    assert made.packages == PRIVATE | {"public": "1.0"}


def test_a_hash_chooses_the_file_and_a_wrong_one_is_refused_although_the_pin_is_remembered(lock, index):
    index.add("private 1.0", DAY, tag="py312-none-any")
    head = f"-i {index.url}"
    assert lock(head, "private==1.0").pypi[0].sha256 != index.sha256
    assert lock(head, f"private==1.0 --hash=sha256:{index.sha256}").pypi[0].sha256 == index.sha256
    sha512 = hashlib.sha512((index.folder / "private-1.0-py2.py3-none-any.whl").read_bytes()).hexdigest()
    assert lock(head, f"private==1.0 --hash=sha512:{sha512}").pypi[0].sha256 == index.sha256
    for wrong in (f"sha256:{'0' * 64}", f"sha512:{'0' * 128}"):
        with pytest.raises(Unavailable, match="has the wrong hash"):
            lock(head, f"private==1.0 --hash={wrong}")


def test_a_file_that_differs_from_the_indexs_own_hash_is_refused(lock, index):
    index.files["private"][0]["hashes"]["sha256"] = "0" * 64
    with pytest.raises(LabError, match="has the wrong hash"):
        lock(f"-i {index.url}", "private==1.0")


@pinned_or_loose
@pytest.mark.parametrize("variable", ["PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_companys_ca_is_trusted_wherever_pip_finds_it(lock, company, line, variable):
    with pytest.raises(Unreachable, match=r"(?i)certificate"):
        lock(f"-i {company.url}", line, PIP_RETRIES=0)
    assert lock(f"-i {company.url}", line, **{variable: company.ca}).packages == PRIVATE


@pinned_or_loose
def test_pips_cert_adds_to_the_systems_store(lock, company, line, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "more.pem")
    made = lock(f"-i {company.url}", line, SSL_CERT_FILE=company.ca, PIP_CERT=tmp_path / "more.pem")
    assert made.packages == PRIVATE


@pinned_or_loose
@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.parametrize("variable", ["PIP_PROXY", "https_proxy"])
def test_a_trusted_host_is_still_reached_through_the_proxy(lock, company, line, variable):
    with Proxy(company) as proxy:
        made = lock(
            "-i https://index.test/simple", "--trusted-host index.test", line, **{variable: proxy.url}
        )
    assert (made.packages, set(proxy.asked)) == (PRIVATE, {"index.test:443"})


@pinned_or_loose
def test_plain_http_to_another_machine_needs_a_trusted_host(lock, index, line, capsys):
    with Proxy(index) as proxy:
        with pytest.raises(Unavailable):
            lock("-i http://index.test/simple", line, PIP_PROXY=proxy.url)
        assert "--trusted-host" in capsys.readouterr().err and not proxy.asked
        assert lock("-i http://index.test/simple", line, PIP_TRUSTED_HOST="index.test").packages == PRIVATE


def test_no_binary_only_binary_and_pre_choose_as_in_pip(lock, index):
    index.add_sdist("private 1.0", DAY)
    index.add("private 2.0b1", DAY)
    index.add("setuptools 75.3.2", DAY)
    index.add_sdist("plain 1.0", DAY)
    head = f"-i {index.url}"
    assert lock(head, "--no-binary private", "private==1.0").pypi[0].file == "private-1.0.tar.gz"
    assert lock(head, "private").packages == PRIVATE
    assert lock(head, "--pre", "private").packages == {"private": "2.0b1"}
    with pytest.raises(Unavailable, match="--only-binary"):
        lock(head, "--only-binary :all:", "plain==1.0")


def test_no_setup_py_runs_on_the_host_to_choose_for_a_stranger(downloads, index, tmp_path):
    index.add_sdist("plain 1.0", DAY, "private", setup=f"open({str(tmp_path / 'ran')!r}, 'w')")
    index.add("setuptools 75.3.2", DAY)
    run = downloads()
    run.cache.is_for_strangers = True
    made = Locker(run).lock(Recipe("3.12.1", None, ("plain",), indexes=index.indexes))
    assert made.packages == PRIVATE | {"plain": "1.0"} and not (tmp_path / "ran").exists()
