"""Makes an operator, its accounts and a user, as `nsc` would: `operator.conf` and `user.creds`."""

import base64
import binascii
import json
import os
import subprocess
from pathlib import Path

OPERATOR, ACCOUNT, USER, SEED = 14 << 3, 0, 20 << 3, 18 << 3
# What comes before an Ed25519 seed in PKCS #8.
PKCS8 = bytes.fromhex("302e020100300506032b657004220420")


def nkey(data):
    return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")


def base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Key:
    def __init__(self, role):
        self.secret = os.urandom(32)
        self.seed = nkey(bytes([SEED | role >> 5, (role & 31) << 3]) + self.secret)
        self.public = nkey(
            bytes([role]) + self.openssl("pkey -inform DER -in key -pubout -outform DER")[-32:]
        )

    def openssl(self, words):
        Path("key").write_bytes(PKCS8 + self.secret)
        return subprocess.check_output(["openssl", *words.split()])

    def issue(self, subject, kind, **claims):
        body = {
            "iss": self.public,
            "sub": subject.public,
            "name": kind,
            "nats": {"type": kind, "version": 2, **claims},
        }
        text = ".".join(
            base64url(json.dumps(part).encode()) for part in [{"typ": "JWT", "alg": "ed25519-nkey"}, body]
        )
        Path("text").write_text(text)
        return f"{text}.{base64url(self.openssl('pkeyutl -sign -keyform DER -inkey key -rawin -in text'))}"


def unlimited(names):
    return dict.fromkeys(names.split(), -1)


operator, system, account, user = map(Key, [OPERATOR, ACCOUNT, ACCOUNT, USER])
limits = unlimited("subs conn payload data mem_storage disk_storage streams consumer")
Path("operator.conf").write_text(f"""
operator: "{operator.issue(operator, "operator")}"
system_account: {system.public}
resolver: MEMORY
resolver_preload: {{
  {system.public}: "{operator.issue(system, "account")}"
  {account.public}: "{operator.issue(account, "account", limits=limits)}"
}}
""")
Path("user.creds").write_text(f"""-----BEGIN NATS USER JWT-----
{account.issue(user, "user", **unlimited("subs payload data"))}
------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----
{user.seed}
------END USER NKEY SEED------
""")
