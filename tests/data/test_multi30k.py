import gzip
import hashlib
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from seq2lab.data.datasets import multi30k
from seq2lab.data.datasets.catalogue import Multi30k
from seq2lab.data.prepare import prepare
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.errors import UserError

# "caption 0" is in every split.
FILES = {
    name: gzip.compress(f"caption 0\n{name} one\n{name} two\n".encode(), mtime=0) for name in multi30k.SHA256
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, fault = self.path[1:], self.server.fault
        self.server.requested.append(name)
        if fault == "silent":
            self.server.done.wait()
        elif fault == "missing":
            self.send_error(404)
        elif fault != "hangs up":
            content = b"<html>Log in to this network</html>" if fault == "wrong" else FILES[name]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:10] if fault == "cut" else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.requested, server.done = None, [], threading.Event()
        monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(multi30k, "URL", f"http://127.0.0.1:{server.server_port}")
        for name, content in FILES.items():
            monkeypatch.setitem(multi30k.SHA256, name, hashlib.sha256(content).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


def test_only_the_needed_files_are_downloaded_and_only_once(server, caplog):
    caplog.set_level("INFO", "seq2lab")
    corpus = Multi30k(source_lang="fr", target_lang="de")
    prepare(corpus, TokenizerSettings("char"))
    prepared = prepare(corpus, TokenizerSettings("char"))
    assert sorted(server.requested) == sorted(name for name in FILES if ".en." not in name)
    assert prepared.valid[1][:2] == ("val.fr.gz one", "val.de.gz one")
    assert "train.fr.gz" in caplog.text


def test_a_damaged_file_is_downloaded_again(server):
    path = multi30k.download(["en"]) / "val.en.gz"
    path.write_bytes(b"damaged")
    multi30k.download(["en"])
    assert path.read_bytes() == FILES["val.en.gz"]
    assert server.requested[3:] == ["val.en.gz"]


@pytest.mark.parametrize("fault", ["missing", "wrong", "cut", "hangs up", "silent"])
def test_a_failed_download_names_data_root_and_keeps_nothing(server, fault, tmp_path, monkeypatch):
    server.fault = fault
    monkeypatch.setattr(multi30k, "TIMEOUT", 0.3)
    with pytest.raises(UserError, match=r"data\.root"):
        multi30k.download(["de"])
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_needs_an_authority_of_certifi_or_of_the_system(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.requested = None, []
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(multi30k, "URL", f"https://127.0.0.1:{server.server_port}")
        try:
            with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
                multi30k.download(["en"])
            with monkeypatch.context() as patch:
                patch.setattr("certifi.where", lambda: certificate)
                multi30k.download(["en"])
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            multi30k.download(["de"])
        finally:
            server.shutdown()
    assert len(server.requested) == 6


def test_a_local_copy_needs_no_network_and_keeps_its_split(server, tmp_path):
    for name, content in FILES.items():
        (tmp_path / name.removesuffix(".gz")).write_bytes(gzip.decompress(content))
    prepared = prepare(Multi30k(root=str(tmp_path)), TokenizerSettings("char"))
    assert not server.requested
    assert (len(prepared.train_source), len(prepared.valid), len(prepared.test)) == (3, 3, 3)
    assert "Training pairs whose source is also in the validation or test set: 1" in prepared.report


def test_a_wrong_root_is_named(tmp_path):
    with pytest.raises(UserError, match=r"data\.root is .*nowhere"):
        prepare(Multi30k(root=str(tmp_path / "nowhere")), TokenizerSettings("char"))
