import shutil
import ssl
import subprocess

import pytest
from langchain_core.messages import HumanMessage

from tests.support.model_server import ModelServer
from troupeflow.models.call import call_model
from troupeflow.models.certificates import trusted
from troupeflow.state.errors import ModelError


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
async def test_a_server_is_trusted_only_while_its_certificate_is_named(tmp_path, monkeypatch):
    own, key = tmp_path / "own.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", own, "-keyout", key], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(own, key)
    with ModelServer("Hello.", tls=tls) as server:
        with monkeypatch.context() as named:
            named.setenv("SSL_CERT_FILE", str(own))
            assert (await call_model(server.model(), [HumanMessage("Hi")])).message.text == "Hello."
            assert trusted() is trusted()
        with pytest.raises(ModelError, match="a certificate that is not trusted"):
            await call_model(server.model(), [HumanMessage("Hi")])
