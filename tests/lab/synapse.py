"""A real Matrix homeserver that calls no other host, and accounts on it."""

import base64
import hmac
import json
import secrets
from collections import Counter
from dataclasses import dataclass

from lab.server import ROOT, Server, ServerError

SERVER_NAME = "localhost"

_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}
_CONFIG = {
    "server_name": SERVER_NAME,
    "database": {"name": "sqlite3", "args": {"database": "homeserver.db"}},
    "media_store_path": "media",
    "report_stats": False,
    "trusted_key_servers": [],
    "federation_domain_whitelist": [],
    "send_federation": False,
    "url_preview_enabled": False,
    # Else a client that joins could register a push gateway, which Synapse would call.
    "push": {"enabled": False},
    "presence": {"enabled": False},
    "bcrypt_rounds": 4,
    "log_config": "logging.json",
    **dict.fromkeys(("rc_message", "rc_room_creation", "rc_media_create", "rc_joins_per_room"), _UNLIMITED),
    "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), _UNLIMITED),
    "rc_joins": {"local": _UNLIMITED},
    "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
}
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"level": "WARNING", "handlers": ["console"]},
}


@dataclass(frozen=True)
class Account:
    """One device of one user."""

    id: str
    name: str
    password: str
    device: str
    token: str


class Homeserver:
    """The API of a running server. `http` is an httpx client for its address."""

    def __init__(self, http):
        self.http, self.url = http, str(http.base_url).rstrip("/")

    def log_in(self, account):
        """Another device of the same user."""
        who = {"type": "m.id.user", "user": account.id}
        body = {"type": "m.login.password", "identifier": who, "password": account.password}
        made = self.call(None, "POST", "login", body)
        return Account(account.id, account.name, account.password, made["device_id"], made["access_token"])

    def call(self, account, method, path, body=None, **query):
        """A plain API call. `path` is under /_matrix/client/v3/ unless it starts with a slash."""
        response = self.http.request(
            method,
            path if path.startswith("/") else f"/_matrix/client/v3/{path}",
            json={} if body is None and method != "GET" else body,
            params=query,
            headers={"authorization": f"Bearer {account.token}"} if account else {},
        )
        if not response.is_success:
            raise ServerError(f"{method} {path}: HTTP {response.status_code} {response.text}")
        return response.json()


class Synapse(Server, Homeserver):
    """Its rate limits are lifted. The keys of `config` replace those of homeserver.yaml."""

    program = ROOT / ".venv-synapse/bin/python"
    install = ".venv-synapse/ready"

    def __init__(self, **config):
        self._secret = secrets.token_hex()
        seed = base64.b64encode(secrets.token_bytes(32)).decode().rstrip("=")
        own = {"registration_shared_secret": self._secret, "signing_key": f"ed25519 a_lab {seed}"}
        self._config = _CONFIG | own | {"macaroon_secret_key": secrets.token_hex()} | config
        self._names = Counter()

    def command(self):
        listener = {"port": self.port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        config = {
            "public_baseurl": self.url,
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
        }
        (self.folder / "homeserver.yaml").write_text(json.dumps(config | self._config))
        (self.folder / "logging.json").write_text(json.dumps(_LOGGING))
        return [self.program, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]

    def register(self, name, *, admin=False):
        """A new user with this display name. The first Ada is @ada:localhost, the next @ada2."""
        self._names[name.lower()] += 1
        count = self._names[name.lower()]
        user, password = f"{name.lower()}{count if count > 1 else ''}", secrets.token_urlsafe(12)
        nonce = self.call(None, "GET", "/_synapse/admin/v1/register")["nonce"]
        signed = "\0".join([nonce, user, password, "admin" if admin else "notadmin"])
        body = {"nonce": nonce, "username": user, "displayname": name, "password": password, "admin": admin}
        body["mac"] = hmac.new(self._secret.encode(), signed.encode(), "sha1").hexdigest()
        made = self.call(None, "POST", "/_synapse/admin/v1/register", body)
        return Account(made["user_id"], name, password, made["device_id"], made["access_token"])
