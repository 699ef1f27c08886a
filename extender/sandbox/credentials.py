"""The sandbox's certificate authority, keys and admin token, all made afresh for each run."""

import secrets
import ssl
from pathlib import Path

from extender.errors import UserError


class Credentials:
    def __init__(self, folder: Path) -> None:
        try:
            import trustme
        except ImportError as error:
            raise UserError("the sandbox needs an extra: pip install 'evenkeel[sandbox]'") from error

        self.authority = trustme.CA()
        self.ca_file = folder / "ca.crt"
        self.authority.cert_pem.write_to_path(self.ca_file)

        serving = self.authority.issue_cert("127.0.0.1", "localhost")
        self.cert_file = folder / "serving.crt"
        self.key_file = folder / "serving.key"
        serving.cert_chain_pems[0].write_to_path(self.cert_file)
        serving.private_key_pem.write_to_path(self.key_file)

        self.signing_key_file = folder / "service-accounts.key"
        trustme.CA().private_key_pem.write_to_path(self.signing_key_file)

        self.admin_token = secrets.token_urlsafe(32)
        self.token_file = folder / "tokens.csv"
        self.token_file.write_text(f"{self.admin_token},admin,admin,system:masters\n")

        self.client_tls = ssl.create_default_context(cafile=self.ca_file)
